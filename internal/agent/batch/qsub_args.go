package batch

import "fmt"

// qsubOption is one of qsub's, with the words that follow it.
type qsubOption struct {
	name   string
	values []string
}

func (o qsubOption) words() []string { return append([]string{o.name}, o.values...) }

// splitQsubArgs needs to know how many words follow each option, since a stray one
// would be taken for the job's script. It refuses the reserved ones, each for its reason.
func splitQsubArgs(args []string, arity func(option string) (words int, known bool), reserved func(option string) (why string)) (options []qsubOption, err error) {
	for len(args) > 0 {
		name := args[0]
		words, known := arity(name)
		switch {
		case reserved(name) != "":
			return nil, fmt.Errorf("remove %s: %s", name, reserved(name))
		case !known:
			return nil, fmt.Errorf("%q is not an option of qsub that a canary can take; write each option, and each word after it, as an item of the list", name)
		case len(args) <= words:
			return nil, fmt.Errorf("%s lacks its value; add it as the next item of the list", name)
		}
		options = append(options, qsubOption{name, args[1 : 1+words]})
		args = args[1+words:]
	}
	return options, nil
}
