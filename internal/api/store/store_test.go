package store

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const writerDir = "CORACLE_TEST_STORE_WRITER"

// write runs in a child process. It prints the number of keys after each write, until it is killed.
func write(t *testing.T, dir string) {
	s, err := OpenEmbedded(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	stored, err := s.client.KV.Get(t.Context(), "/k/", clientv3.WithPrefix(), clientv3.WithCountOnly())
	if err != nil {
		t.Fatal(err)
	}
	for n := stored.Count; n < 10000 && err == nil; n++ {
		fmt.Println(n)
		_, err = s.client.Put(t.Context(), fmt.Sprint("/k/", n), "v")
	}
	t.Fatal("not killed: ", err)
}

func TestAcknowledgedWritesSurviveAKill(t *testing.T) {
	if dir := os.Getenv(writerDir); dir != "" {
		write(t, dir)
	}
	dir, acknowledged := t.TempDir(), 0
	// The lengths straddle the points at which etcd trims its log and takes a snapshot.
	for _, writes := range []int{0, 150, 1, 150, 750, 0} {
		writer := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
		writer.Env, writer.Stderr = append(os.Environ(), writerDir+"="+dir), os.Stderr
		output, err := writer.StdoutPipe()
		if err != nil {
			t.Fatal(err)
		}
		if err := writer.Start(); err != nil {
			t.Fatal(err)
		}
		lines := bufio.NewScanner(output)
		for range writes + 1 {
			lines.Scan()
			count, err := strconv.Atoi(lines.Text())
			if err != nil || count < acknowledged {
				t.Fatalf("after %d acknowledged writes, the writer says %q", acknowledged, lines.Text())
			}
			acknowledged = count
		}
		if err := writer.Process.Kill(); err != nil {
			t.Fatal(err)
		}
		_ = writer.Wait() // it was killed
	}
}
