//go:build cgo

package initproc

import _ "github.com/opencontainers/runc/libcontainer/nsenter" // joins the namespaces before Go starts its threads
