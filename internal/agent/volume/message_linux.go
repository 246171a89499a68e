package volume

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Upstream's bounds on a termination message.
const (
	maxMessage     = 4096
	maxLogMessage  = 2048
	maxLogLines    = 80
	maxPodMessages = 12 << 10
)

func messageFile(container string, attempt int32) string {
	return filepath.Join(messagesDir, container, strconv.Itoa(int(attempt)))
}

// TerminationMessage is what a run left in its termination log, or if its policy
// says so and it failed without one, the end of its output.
func (s *Store) TerminationMessage(pod *v1.Pod, c *v1.Container, run *cri.ContainerStatus) string {
	message := tail(s.onDisk(pod.UID, messageFile(c.Name, int32(run.GetMetadata().GetAttempt()))), maxMessage)
	if len(message) == 0 && run.ExitCode != 0 && c.TerminationMessagePolicy == v1.TerminationMessageFallbackToLogsOnError {
		message = lastOutput(run.LogPath)
	}
	share := maxPodMessages / max(len(pod.Spec.InitContainers)+len(pod.Spec.Containers)+len(pod.Spec.EphemeralContainers), 1)
	return string(bytes.ToValidUTF8(message[:min(len(message), share)], []byte("\uFFFD")))
}

// ForgetRun deletes a run's termination message.
func (s *Store) ForgetRun(uid types.UID, container string, attempt int32) error {
	return os.RemoveAll(s.onDisk(uid, messageFile(container, attempt)))
}

// tail is the end of a file, or nothing if that cannot be read.
func tail(path string, limit int64) []byte {
	f, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil
	}
	data, _ := io.ReadAll(io.NewSectionReader(f, max(info.Size()-limit, 0), limit))
	return data
}

// lastOutput decodes the end of a log, whose lines read TIME STREAM TAG TEXT. The tag P marks a partial line.
func lastOutput(path string) (output []byte) {
	// This holds a line of the greatest length that a runtime writes, and many short ones.
	const window = 64 << 10
	data := tail(path, window)
	lines := slices.Collect(bytes.Lines(data))
	if len(data) == window {
		lines = lines[1:]
	}
	for _, line := range lines[max(len(lines)-maxLogLines, 0):] {
		fields := bytes.SplitN(line, []byte(" "), 4)
		if len(fields) < 4 {
			continue
		}
		if string(fields[2]) == string(cri.LogTagPartial) {
			fields[3] = bytes.TrimSuffix(fields[3], []byte("\n"))
		}
		output = append(output, fields[3]...)
	}
	return output[max(len(output)-maxLogMessage, 0):]
}
