package journey

import (
	"slices"

	"mvdan.cc/sh/v3/syntax"
)

// Names are what a step's commands define for later steps, and what they need from earlier ones.
type Names struct {
	// Unexported are its functions and arrays, which last only as long as its shell.
	Unexported []string
	// Used are the commands and variables that it does not define itself.
	Used []string
}

// NamesIn gives none for commands that a shell cannot read.
func NamesIn(commands string) (names Names) {
	file, err := parse(commands)
	if err != nil {
		return Names{}
	}
	var own []string
	for node := range syntax.Preorder(file) {
		switch node := node.(type) {
		case *syntax.FuncDecl:
			names.Unexported = append(names.Unexported, node.Name.Value)
		case *syntax.Assign:
			if node.Array != nil || node.Index != nil {
				names.Unexported = append(names.Unexported, node.Name.Value)
			} else if node.Name != nil {
				own = append(own, node.Name.Value)
			}
		case *syntax.ParamExp:
			if node.Param != nil {
				names.Used = append(names.Used, node.Param.Value)
			}
		case *syntax.CallExpr:
			names.addCall(node.Args)
		}
	}
	own = append(own, names.Unexported...)
	names.Used = slices.DeleteFunc(names.Used, func(name string) bool { return slices.Contains(own, name) })
	return names
}

func (n *Names) addCall(arguments []*syntax.Word) {
	var words []string
	for _, argument := range arguments {
		words = append(words, argument.Lit())
	}
	if len(words) == 0 || words[0] == "" {
		return
	}
	n.Used = append(n.Used, words[0])
	if words[0] == "mapfile" || words[0] == "readarray" || (words[0] == "read" && slices.ContainsFunc(words, isArrayOption)) {
		n.Unexported = append(n.Unexported, words[len(words)-1])
	}
}

func isArrayOption(word string) bool { return word == "-a" || word == "-ra" }

// functionsIn passes over commands that a shell cannot read.
func functionsIn(steps []string) map[string]syntax.Node {
	bodies := map[string]syntax.Node{}
	for _, commands := range steps {
		file, err := parse(commands)
		if err != nil {
			continue
		}
		for node := range syntax.Preorder(file) {
			if function, isOne := node.(*syntax.FuncDecl); isOne {
				bodies[function.Name.Value] = function.Body
			}
		}
	}
	return bodies
}
