package node

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	goruntime "runtime"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/atomicfile"
	"github.com/coracle/coracle/internal/version"
)

// SystemInfo describes a node on this machine. Its IDs follow from identity, and
// its boot ID is kept in runDir, which must be empty after each start of the node.
func SystemInfo(identity, runDir, runtimeVersion string) (v1.NodeSystemInfo, error) {
	var names unix.Utsname
	if err := unix.Uname(&names); err != nil {
		return v1.NodeSystemInfo{}, os.NewSyscallError("uname", err)
	}
	bootFile := filepath.Join(runDir, "boot-id")
	boot, err := os.ReadFile(bootFile)
	if errors.Is(err, fs.ErrNotExist) {
		boot = []byte(uuid.NewString())
		err = atomicfile.Write(bootFile, boot, 0o644)
	}
	sum := sha256.Sum256([]byte(identity))
	id := uuid.UUID(sum[:len(uuid.UUID{})])
	return v1.NodeSystemInfo{
		MachineID: fmt.Sprintf("%x", id[:]), SystemUUID: id.String(), BootID: string(boot),
		KernelVersion: unix.ByteSliceToString(names.Release[:]), OSImage: osImage(),
		ContainerRuntimeVersion: runtimeVersion, KubeletVersion: version.Kubernetes,
		OperatingSystem: goruntime.GOOS, Architecture: goruntime.GOARCH,
	}, err
}

func osImage() string {
	release, _ := os.ReadFile("/etc/os-release") // Without it, the name is os-release's own default.
	for line := range strings.Lines(string(release)) {
		if name, found := strings.CutPrefix(line, "PRETTY_NAME="); found {
			return strings.Trim(name, "\"'\n")
		}
	}
	return "Linux"
}
