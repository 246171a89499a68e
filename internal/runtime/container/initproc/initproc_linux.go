// Package initproc turns the program into a container's first process when it
// is started as one. Import it for that effect.
//
// It acts during package initialization, and imports little, so that it runs
// before the Kubernetes packages load: every container's start would pay for them.
package initproc

import (
	"fmt"
	"os"

	"github.com/opencontainers/runc/libcontainer"
)

// PauseName is the name under which the program holds a pod's shared PID namespace.
const PauseName = "/pause"

func init() {
	var err error
	switch {
	case len(os.Args) == 2 && os.Args[1] == "init" && os.Getenv("_LIBCONTAINER_INITPIPE") != "":
		if err = arrangeSeccomp(); err == nil {
			libcontainer.Init()
		}
	case len(os.Args) == 1 && os.Args[0] == PauseName:
		err = pause()
	}
	if err != nil {
		fail(err)
	}
}

func fail(err error) {
	fmt.Fprintln(os.Stderr, err)
	os.Exit(255)
}
