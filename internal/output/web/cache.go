package web

import (
	"maps"
	"sync"
	"time"
)

// cache keeps what took long to make, so that pages which refresh themselves cost little.
type cache[T any] struct {
	mu      sync.Mutex
	entries map[string]cached[T]
}

type cached[T any] struct {
	value T
	until time.Time
}

func (c *cache[T]) get(key string, build func() (T, error)) (T, error) {
	const longest = 20 * time.Second
	began := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.entries, func(_ string, entry cached[T]) bool { return began.After(entry.until) })
	if entry, found := c.entries[key]; found {
		return entry.value, nil
	}
	began = time.Now()
	value, err := build()
	if c.entries == nil {
		c.entries = map[string]cached[T]{}
	}
	if err == nil {
		c.entries[key] = cached[T]{value, time.Now().Add(min(20*time.Since(began), longest))}
	}
	return value, err
}
