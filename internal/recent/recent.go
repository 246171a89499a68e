// Package recent is a bounded cache for values that are cheap to lose.
package recent

import "sync"

// Cache keeps what was used lately, in two generations that each weigh at most Limit.
// Unlike an LRU list, it costs a hit no allocation and an entry no pointers. Its zero value, with a Limit, is ready.
type Cache[V any] struct {
	// Limit is in bytes of keys.
	Limit int

	mu         sync.Mutex
	young, old map[string]V
	weight     int
}

// Get returns the value for a key, if it is still there.
func (c *Cache[V]) Get(key []byte) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	value, found := c.young[string(key)]
	if !found {
		if value, found = c.old[string(key)]; found {
			c.put(key, value)
		}
	}
	return value, found
}

// Put sets the value for a key.
func (c *Cache[V]) Put(key []byte, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.put(key, value)
}

func (c *Cache[V]) put(key []byte, value V) {
	if _, found := c.young[string(key)]; !found {
		if c.young == nil || c.weight+len(key) > c.Limit {
			c.young, c.old, c.weight = map[string]V{}, c.young, 0
		}
		c.weight += len(key)
	}
	c.young[string(key)] = value
}
