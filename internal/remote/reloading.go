package remote

import (
	"fmt"
	"os"
	"strings"
	"sync"
)

// reloading is a value built from files. It is built again when they change, and
// the last good one stays in use while they are missing or half written.
type reloading[T any] struct {
	paths []string
	build func() (T, error)

	mu    sync.Mutex
	built bool
	value T
	// valueStamp is that of the files from which value was built, and triedStamp that of the last try.
	valueStamp, triedStamp string
}

// get returns the value and a stamp that changes when the value does. It fails only if no value has ever been built.
func (r *reloading[T]) get() (value T, stamp string, err error) {
	current := stampFiles(r.paths...)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.built && current == r.triedStamp {
		return r.value, r.valueStamp, nil
	}
	r.triedStamp = current
	value, err = r.build()
	if err == nil {
		r.built = true
		r.value = value
		r.valueStamp = current
	}
	if !r.built {
		return value, "", err
	}
	return r.value, r.valueStamp, nil
}

// stampFiles returns text that changes when any of the files does.
func stampFiles(paths ...string) string {
	var stamp strings.Builder
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintln(&stamp, path, info.Size(), info.ModTime().UnixNano(), info.Mode())
		}
	}
	return stamp.String()
}
