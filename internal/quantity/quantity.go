// Package quantity reads amounts of a resource that people wrote.
package quantity

import (
	"fmt"
	"regexp"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
)

// plain keeps out exponents such as 1e999999999, which the library would try to work out.
var plain = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[0-9.]{1,24}([a-zA-Z]{0,2}|[eE][0-9]{1,2})$`)
})

// Parse takes a quantity from 0 to 1Pi, so that sums of its thousandths do not overflow.
func Parse(text string) (resource.Quantity, error) {
	if plain().MatchString(text) {
		if q, err := resource.ParseQuantity(text); err == nil && q.CmpInt64(1<<50) <= 0 {
			return q, nil
		}
	}
	return resource.Quantity{}, fmt.Errorf("%.60q is not a quantity such as 250m or 512Mi, of at most 1Pi", text)
}
