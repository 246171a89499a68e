//go:build !cgo

package platform

// Cgo says whether the program was built with cgo.
const Cgo = false
