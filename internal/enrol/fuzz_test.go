package enrol

import (
	"net"
	"strings"
	"testing"
)

func FuzzParseToken(f *testing.F) {
	f.Add("\ufeff\"ABC123." + strings.Repeat("s", secretLength) + "." + Digest("") + "\"\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		token, err := ParseToken(text)
		if again, _ := ParseToken(token.String()); err == nil && (again != token || len(token.Secret) != secretLength) {
			t.Errorf("%q is read as %v, and that as %v", text, token, again)
		}
	})
}

func FuzzHostPort(f *testing.F) {
	for _, text := range []string{"https://server.invalid:6443/", "server.invalid", "[::1]:1", "]", "a:b:1"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		address, err := HostPort(text)
		if host, port, splitErr := net.SplitHostPort(address); err == nil && (splitErr != nil || host == "" || port == "") {
			t.Errorf("%q is read as %q: %v", text, address, splitErr)
		}
	})
}
