package check

import (
	"k8s.io/apimachinery/pkg/api/resource"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
)

// NonNegativeQuantity reports a quantity below zero.
func (a At) NonNegativeQuantity(q resource.Quantity) {
	if q.Sign() < 0 {
		a.Invalid(q.String(), apivalidation.IsNegativeErrorMsg)
	}
}

// Port reports a number that is no port.
func (a At) Port(port int32) { a.Problems(port, validation.IsValidPortNum(int(port))) }

// Integer is any of the API's whole numbers.
type Integer interface{ ~int32 | ~int64 }

// NonNegative reports a number below zero. A nil one passes.
func NonNegative[N Integer](at At, n *N) {
	if n != nil && *n < 0 {
		at.Invalid(int64(*n), apivalidation.IsNegativeErrorMsg)
	}
}

// Counts reports each of the named fields that is below zero.
func (a At) Counts(counts map[string]int32) {
	for _, name := range Sorted(counts) {
		NonNegative(a.Child(name), new(counts[name]))
	}
}

// AtLeast reports a number below a floor. A nil one passes.
func AtLeast[N Integer](at At, n *N, floor N, detail string) {
	if n != nil && *n < floor {
		at.Invalid(*n, detail)
	}
}

// AtMost reports a number above a ceiling. A nil one passes.
func AtMost[N Integer](at At, n *N, ceiling N) {
	if n != nil && *n > ceiling {
		at.Invalidf(*n, "must be less than or equal to %d", ceiling)
	}
}

// InRange reports a number outside an inclusive range. A nil one passes.
func InRange[N Integer](at At, n *N, low, high N) {
	if n != nil && (*n < low || *n > high) {
		at.Invalid(*n, validation.InclusiveRangeError(int(low), int(high)))
	}
}

// PositiveQuantity reports a quantity that is not above zero.
func (a At) PositiveQuantity(q resource.Quantity) {
	if q.Sign() <= 0 {
		a.Invalid(q.String(), "must be greater than zero")
	}
}
