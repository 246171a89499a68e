//go:build !linux

package unixsock

import "fmt"

// longestName is macOS's limit, which is the lowest.
const longestName = 103

func withShortName(path string, use func(name string) error) error {
	if len(path) > longestName {
		return fmt.Errorf("a socket's path has at most %d bytes on this system; use a shorter CORACLE_HOME or --name", longestName)
	}
	return use(path)
}
