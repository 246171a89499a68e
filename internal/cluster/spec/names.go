package spec

import (
	"fmt"
	"net/netip"
	"strings"
)

// DefaultName is the name of a cluster that was given none.
const DefaultName = "coracle"

// CheckName says whether a cluster may have this name. With "-control-plane"
// and a number after it, it must still be a hostname.
func CheckName(name string) error { return checkHostname(name, 47) }

// CheckNodeName says whether a node may have this name.
func CheckNodeName(name string) error { return checkHostname(name, 63) }

func checkHostname(name string, limit int) error {
	valid := len(name) <= limit
	for label := range strings.SplitSeq(name, ".") {
		valid = valid && label != "" && label[0] != '-' && label[len(label)-1] != '-' &&
			strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-") == ""
	}
	if !valid {
		return fmt.Errorf("%.80q cannot be a name: use up to %d lower-case letters, digits, - and ., starting and ending with a letter or digit", name, limit)
	}
	return nil
}

// Loopback is where a cluster listens on the user's machine unless asked otherwise.
func Loopback() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }
