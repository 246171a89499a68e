package kind

// Fill gives a field its default if it has the zero value.
func Fill[V comparable](field *V, value V) {
	var zero V
	if *field == zero {
		*field = value
	}
}

// FillPointer gives an optional field its default if it is absent.
func FillPointer[V any](field **V, value V) {
	if *field == nil {
		*field = new(value)
	}
}
