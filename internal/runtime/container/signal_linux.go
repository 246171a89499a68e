package container

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// The real-time signals, as glibc numbers them.
const firstRealTime, lastRealTime = 34, 64

// stopSignal is the container's own, or else its image's: a name, with or without SIG, or a number.
func stopSignal(own cri.Signal, image string) (cri.Signal, error) {
	switch {
	case own != cri.Signal_SIGNAL_RUNTIME_DEFAULT:
		return own, nil
	case image == "":
		return cri.Signal_SIGNAL_SIGTERM, nil
	}
	if number, err := strconv.Atoi(image); err == nil {
		for signal := cri.Signal_SIGNAL_SIGABRT; signal <= cri.Signal_SIGNAL_SIGRTMAX; signal++ {
			if int(signalNumber(signal)) == number {
				return signal, nil
			}
		}
	}
	name := strings.NewReplacer("+", "PLUS", "-", "MINUS").Replace(strings.TrimPrefix(strings.ToUpper(image), "SIG"))
	if signal, ok := cri.Signal_value["SIGNAL_SIG"+name]; ok {
		return cri.Signal(signal), nil
	}
	return 0, fmt.Errorf("the image's stop signal %q is not a signal", image)
}

func signalNumber(signal cri.Signal) syscall.Signal {
	switch {
	case signal >= cri.Signal_SIGNAL_SIGRTMIN:
		return min(firstRealTime+syscall.Signal(signal-cri.Signal_SIGNAL_SIGRTMIN), lastRealTime)
	case signal == cri.Signal_SIGNAL_SIGCLD:
		return unix.SIGCHLD
	case signal == cri.Signal_SIGNAL_SIGIOT:
		return unix.SIGABRT
	case signal == cri.Signal_SIGNAL_SIGPOLL:
		return unix.SIGIO
	}
	return unix.SignalNum(strings.TrimPrefix(signal.String(), "SIGNAL_"))
}
