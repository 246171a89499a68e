package platform

import (
	"strings"
	"testing"
)

func TestEachBuildSaysHowToGetContainers(t *testing.T) {
	if err := noContainers("linux", true); err != nil {
		t.Errorf("Linux with cgo: %v", err)
	}
	for system, remedy := range map[string]string{"darwin": "limactl start", "windows": "wsl --install", "freebsd": "this is freebsd", "linux": "CGO_ENABLED=1"} {
		err := noContainers(system, system != "linux")
		for _, want := range []string{remedy, "VM", "--simulated-only"} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: %v; want it to mention %q", system, err, want)
			}
		}
	}
}
