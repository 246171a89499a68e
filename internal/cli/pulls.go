package cli

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// pullFlags say where images may come from.
type pullFlags struct {
	offline           bool
	insecure, mirrors []string
}

// declare is told what being offline means to the command.
func (f *pullFlags) declare(set *pflag.FlagSet, offline string) {
	set.BoolVar(&f.offline, "offline", false, offline+" (also CORACLE_OFFLINE=1)")
	set.StringSliceVar(&f.insecure, "insecure-registry", nil, "a registry, as `HOST:PORT`, that may use plain HTTP")
	set.StringArrayVar(&f.mirrors, "registry-mirror", nil, "a mirror to try first, as `[REGISTRY=]URL`; the default registry is Docker Hub")
}

// parse returns nil for what the user did not give.
func (f *pullFlags) parse(set *pflag.FlagSet) (offline *bool, mirrors map[string][]string, err error) {
	offline = given(set, "offline", f.offline)
	if text := os.Getenv("CORACLE_OFFLINE"); text != "" && offline == nil {
		if on, err := strconv.ParseBool(text); err != nil {
			return nil, nil, fmt.Errorf("CORACLE_OFFLINE is 1 or 0, not %q", text)
		} else if on {
			offline = &on
		}
	}
	for _, registry := range f.insecure {
		if !isHostPort(registry) {
			return nil, nil, fmt.Errorf("--insecure-registry takes HOST:PORT, not %q", registry)
		}
	}
	mirrors, err = parseMirrors(f.mirrors)
	return offline, mirrors, err
}

func parseMirrors(flags []string) (map[string][]string, error) {
	if flags == nil {
		return nil, nil
	}
	mirrors := map[string][]string{}
	for _, flag := range flags {
		if flag == "" {
			continue // this is how the list is cleared
		}
		registry, mirror, named := strings.Cut(flag, "=")
		if !named {
			registry, mirror = "docker.io", flag
		}
		host, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(mirror, "http://"), "https://"), "/")
		if !isHostPort(registry) || !isHostPort(host) {
			return nil, fmt.Errorf("--registry-mirror takes [REGISTRY=]URL, not %q", flag)
		}
		mirrors[registry] = append(mirrors[registry], mirror)
	}
	return mirrors, nil
}

// isHostPort allows the port to be left out, as image names do.
func isHostPort(text string) bool {
	if host, port, err := net.SplitHostPort(text); err == nil {
		_, err := strconv.ParseUint(port, 10, 16)
		return err == nil && host != "" && !strings.ContainsAny(host, "/ ")
	}
	return text != "" && !strings.ContainsAny(text, ":/ ")
}
