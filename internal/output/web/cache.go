package web

import (
	"maps"
	"sync"
	"time"
)

// cache keeps what took long to build, so that pages which refresh themselves cost little.
type cache[T any] struct {
	mu      sync.Mutex
	entries map[string]cacheEntry[T]
}

type cacheEntry[T any] struct {
	value   T
	expires time.Time
}

// get builds the value unless it has one for the key. It keeps a value for twenty times as long as it took to build,
// up to a limit, and keeps no error.
func (c *cache[T]) get(key string, build func() (T, error)) (T, error) {
	const longest = 20 * time.Second
	asked := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.entries, func(_ string, entry cacheEntry[T]) bool { return asked.After(entry.expires) })
	if entry, found := c.entries[key]; found {
		return entry.value, nil
	}

	began := time.Now()
	value, err := build()
	if err != nil {
		return value, err
	}
	lifetime := min(20*time.Since(began), longest)
	if c.entries == nil {
		c.entries = map[string]cacheEntry[T]{}
	}
	c.entries[key] = cacheEntry[T]{value: value, expires: time.Now().Add(lifetime)}
	return value, nil
}
