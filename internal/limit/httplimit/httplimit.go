// Package httplimit is package limit for HTTP, which the supervisor must not import.
package httplimit

import (
	"fmt"
	"net/http"

	"github.com/coracle/coracle/internal/limit"
)

// Requests answers 429 while most requests are open, streams included.
func Requests(next http.Handler, most int) http.Handler {
	slots := limit.NewSlots(most)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !slots.Take() {
			w.Header().Set("Retry-After", "1")
			http.Error(w, fmt.Sprintf("Too many requests: the limit is %d at a time. Try again.", most), http.StatusTooManyRequests)
			return
		}
		defer slots.Free()
		next.ServeHTTP(w, r)
	})
}
