package publish

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/coracle/coracle/internal/atomicfile"
)

// Kind says why a port is published.
type Kind string

// The kinds of published port.
const (
	NodePort     Kind = "NodePort"
	LoadBalancer Kind = "LoadBalancer"
	PortMapping  Kind = "PortMapping"
)

// Port is one published port, as `coracle status` lists it.
type Port struct {
	Kind Kind `json:"kind"`
	// Target is a Service as NAMESPACE/NAME, or the node of a PortMapping.
	Target string `json:"target"`
	// TargetPort is the Service's or the node's port.
	TargetPort uint16 `json:"targetPort"`
	Protocol   string `json:"protocol"`
	// Address and URL reach it. They are unset if it could not be published at all.
	Address netip.AddrPort `json:"address,omitzero"`
	URL     string         `json:"url,omitempty"`
	// Problem says why the address is not the one that was asked for.
	Problem string `json:"problem,omitempty"`
}

func listFile(runDir string) string { return filepath.Join(runDir, "published.json") }

// Read returns the ports of the cluster whose run directory this is.
func Read(runDir string) ([]Port, error) {
	data, err := os.ReadFile(listFile(runDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var ports []Port
	if err == nil {
		err = json.Unmarshal(data, &ports)
	}
	if err != nil {
		return nil, fmt.Errorf("read the published ports from %s: %w", listFile(runDir), err)
	}
	return ports, nil
}

func write(runDir string, ports []Port) error {
	data, err := json.Marshal(ports)
	if err != nil {
		return fmt.Errorf("list the published ports: %w", err)
	}
	return atomicfile.Write(listFile(runDir), data, 0o600)
}
