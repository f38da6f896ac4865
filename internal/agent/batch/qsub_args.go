package batch

import (
	"fmt"
)

// qsubSyntax describes the options of one batch system's qsub. Each list is separated by spaces.
type qsubSyntax struct {
	// flags, oneValue and twoValues are the options that a canary can take, by the number of words that follow.
	// The number must be known, because qsub would take a stray word for the job's script.
	flags, oneValue, twoValues string
	// reserved says why a canary cannot take an option, or returns "" if there is no such reason.
	reserved func(option string) (why string)
}

// qsubOption is one of qsub's options, with the words that follow it.
type qsubOption struct {
	name   string
	values []string
}

func (o qsubOption) words() []string { return append([]string{o.name}, o.values...) }

// split groups the arguments into options, and refuses those that are reserved or unknown.
func (s qsubSyntax) split(args []string) ([]qsubOption, error) {
	var options []qsubOption
	for len(args) > 0 {
		name := args[0]
		args = args[1:]
		if why := s.reserved(name); why != "" {
			return nil, fmt.Errorf("remove %s: %s", name, why)
		}
		count, known := s.valuesAfter(name)
		if !known {
			return nil, fmt.Errorf("%q is not an option of qsub that a canary can take; "+
				"write each option, and each word after it, as an item of the list", name)
		}
		if len(args) < count {
			return nil, fmt.Errorf("%s lacks its value; add it as the next item of the list", name)
		}
		options = append(options, qsubOption{name: name, values: args[:count]})
		args = args[count:]
	}
	return options, nil
}

func (s qsubSyntax) valuesAfter(option string) (count int, known bool) {
	switch {
	case hasWord(s.flags, option):
		return 0, true
	case hasWord(s.oneValue, option):
		return 1, true
	case hasWord(s.twoValues, option):
		return 2, true
	}
	return 0, false
}
