package startup

import (
	"os"
	"strconv"
	"strings"
	"syscall"
)

// releaseProgramPages unmaps the program's code and constants, most of which
// ran or were read once. They stay in the page cache, where they are the first
// to go if memory runs short, and those in use come back at their next touch.
func releaseProgramPages() {
	program, linkErr := os.Readlink("/proc/self/exe")
	mappings, readErr := os.ReadFile("/proc/self/smaps")
	if linkErr != nil || readErr != nil {
		return // nothing depends on it
	}
	for _, m := range untouched(string(mappings), program) {
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, m.start, m.end-m.start, syscall.MADV_DONTNEED)
	}
}

type span struct{ start, end uintptr }

// untouched lists a file's read-only mappings that hold only the file's own
// pages. A page that the loader or a debugger has written would lose the change.
func untouched(smaps, file string) (spans []span) {
	var candidate span
	for line := range strings.Lines(smaps) {
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		if from, to, heading := strings.Cut(fields[0], "-"); heading {
			candidate = span{}
			if strings.HasSuffix(line, " "+file+"\n") && !strings.Contains(fields[1], "w") {
				candidate = span{address(from), address(to)}
			}
		} else if fields[0] == "Anonymous:" && fields[1] == "0" && candidate.start != 0 && candidate.end > candidate.start {
			spans = append(spans, candidate)
		}
	}
	return spans
}

func address(hex string) uintptr {
	value, err := strconv.ParseUint(hex, 16, 64)
	if err != nil {
		return 0
	}
	return uintptr(value)
}
