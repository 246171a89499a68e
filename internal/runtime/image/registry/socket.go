package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/authn"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/linux/unixsock"
)

// A connection carries one request and its reply, as JSON. Hanging up cancels the pull.
type (
	request struct {
		Image string            `json:"image"`
		Auth  *authn.AuthConfig `json:"auth,omitempty"`
	}
	reply struct {
		ID    string `json:"id,omitempty"`
		Error string `json:"error,omitempty"`
	}
)

func socketIn(runDir string) string { return filepath.Join(runDir, "images.sock") }

// Serve pulls for the nodes of the cluster whose sockets are in runDir, until ctx ends.
func (p *Puller) Serve(ctx context.Context, runDir string) error {
	listener, err := unixsock.Listen(socketIn(runDir))
	if err != nil {
		return err
	}
	err = unixsock.Serve(ctx, listener, func(conn net.Conn) {
		if err := p.answer(ctx, conn); err != nil {
			klog.FromContext(ctx).Error(err, "Could not answer a node's pull")
		}
	})
	if err != nil {
		return fmt.Errorf("serve image pulls: %w", err)
	}
	return nil
}

func (p *Puller) answer(ctx context.Context, conn net.Conn) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var asked request
	if err := json.NewDecoder(conn).Decode(&asked); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(io.Discard, conn) // returns when either side hangs up
		cancel()
	}()
	id, err := p.Pull(ctx, asked.Image, asked.Auth)
	if ctx.Err() != nil {
		return nil
	}
	answer := reply{ID: id}
	if err != nil {
		answer.Error = err.Error()
	}
	return json.NewEncoder(conn).Encode(answer)
}

func ask(ctx context.Context, runDir string, asked request) (string, error) {
	conn, err := unixsock.Dial(ctx, socketIn(runDir))
	if err != nil {
		return "", fmt.Errorf("reach the cluster's host process, which pulls images: %w", err)
	}
	defer conn.Close()
	var answer reply
	err = unixsock.Exchange(ctx, conn, asked, &answer)
	switch {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case err != nil:
		return "", fmt.Errorf("the cluster's host process stopped while pulling %s: %w", asked.Image, err)
	case answer.Error != "":
		return "", errors.New(answer.Error)
	}
	return answer.ID, nil
}
