package batch

// Install says where a batch system's clients may be when they are not on PATH.
type Install struct {
	// Folders are where vendors put the clients. A folder counts only if it holds the command Submit.
	Folders []string
	Submit  string
	// Modules are the names under which sites offer the clients to "module load".
	Modules []string
	// SearchedLast puts this system behind the others, whatever its place in the table of dialects.
	SearchedLast bool
}

// Installs lists the Install of each dialect, in the order in which discovery tries them.
func Installs() []Install {
	var first, last []Install
	for _, dialect := range dialects {
		if dialect.Install.SearchedLast {
			last = append(last, dialect.Install)
		} else {
			first = append(first, dialect.Install)
		}
	}
	return append(first, last...)
}
