package rootless

import (
	"math"
	"os"
	"os/user"
	"strconv"

	files "github.com/moby/sys/user"
)

// The files that grant subordinate ids, and the programs that map them.
const (
	subUIDFile, subGIDFile = "/etc/subuid", "/etc/subgid"
	uidMapper, gidMapper   = "newuidmap", "newgidmap"
)

// UserName is the name of the calling user, or their number if they have none.
func UserName() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return strconv.Itoa(os.Geteuid())
}

// Granted returns the ids that the system gives the calling user.
func Granted() IDs {
	if os.Geteuid() == 0 {
		return IDs{}
	}
	ids := IDs{UID: os.Geteuid(), GID: os.Getegid()}
	owners := [2]string{UserName(), strconv.Itoa(ids.UID)} // both files name users
	ids.SubUIDs = rangesOf(grants(subUIDFile), owners, ids.UID)
	ids.SubGIDs = rangesOf(grants(subGIDFile), owners, ids.GID)
	if ids.Single() {
		return ids.Alone()
	}
	return ids
}

// grants takes a missing or unreadable file for one that grants nothing.
func grants(path string) []files.SubID {
	lines, _ := files.ParseSubIDFile(path)
	return lines
}

// rangesOf leaves out the user's own id and any that is granted twice, since the kernel refuses to map an id twice.
func rangesOf(lines []files.SubID, owners [2]string, own int) (ranges Ranges) {
	for _, line := range lines {
		valid := line.SubID > 0 && line.Count > 0 && line.Count < math.MaxUint32-line.SubID
		if valid && (line.Name == owners[0] || line.Name == owners[1]) {
			ranges = append(ranges, Ranges{{line.SubID, line.Count}}.without(ranges...).without(Range{int64(own), 1})...)
		}
	}
	return ranges
}

// FreeRange is a range of the usual size above all that anyone has been granted.
func FreeRange() Range {
	free := Range{Start: 100_000, Count: 65_536}
	for _, line := range append(grants(subUIDFile), grants(subGIDFile)...) {
		free.Start = max(free.Start, line.SubID+line.Count)
	}
	return free
}
