package allocate

import (
	"errors"
	"math/rand/v2"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

var (
	errTaken      = errors.New("taken")
	errOutOfRange = errors.New("out of range")
	errFull       = errors.New("range is full")
)

// pool hands out the numbers from first to last. Its caller holds a lock.
type pool struct {
	first, last int
	// static is how many of the lowest numbers are left for those who ask for
	// one by name, until all others are gone.
	static int
	leases map[int]*lease
}

// lease is one number's holder.
type lease struct {
	owner types.NamespacedName
	// writes counts the requests in flight that may yet store the number.
	writes int
}

func newPool(first, last, static int) *pool {
	return &pool{first: first, last: last, static: static, leases: map[int]*lease{}}
}

// take holds n for a write by owner, who may have it already.
func (p *pool) take(n int, owner types.NamespacedName) error {
	held := p.leases[n]
	switch {
	case held != nil && held.owner != owner:
		return errTaken
	case held == nil && (n < p.first || n > p.last):
		return errOutOfRange
	case held == nil:
		held = &lease{owner: owner}
		p.leases[n] = held
	}
	held.writes++
	return nil
}

// restore notes the numbers that owner has stored. A write in flight that holds one of them
// keeps its count, and the store will refuse it.
func (p *pool) restore(owner types.NamespacedName, numbers []int) {
	for _, n := range numbers {
		if p.leases[n] == nil {
			p.leases[n] = &lease{}
		}
		p.leases[n].owner = owner
	}
}

// pick finds a free number, at random so that one just freed is rarely used again at once.
func (p *pool) pick() (int, error) {
	boundary := min(p.first+p.static, p.last+1)
	for _, band := range [][2]int{{boundary, p.last + 1}, {p.first, boundary}} {
		size := band[1] - band[0]
		start := rand.IntN(max(size, 1))
		for i := range size {
			if n := band[0] + (start+i)%size; p.leases[n] == nil {
				return n, nil
			}
		}
	}
	return 0, errFull
}

// settle frees those of numbers that owner has neither stored nor in flight.
func (p *pool) settle(owner types.NamespacedName, numbers, stored []int) {
	for _, n := range numbers {
		if held := p.leases[n]; held != nil && held.owner == owner && held.writes == 0 && !slices.Contains(stored, n) {
			delete(p.leases, n)
		}
	}
}
