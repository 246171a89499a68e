package unixsock

import (
	"context"
	"encoding/json"
	"net"
	"sync"
)

// Serve calls handle for each connection, until ctx ends. It closes the listener and the connections, and waits for the calls.
func Serve(ctx context.Context, listener net.Listener, handle func(net.Conn)) error {
	var calls sync.WaitGroup
	defer calls.Wait()
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for {
		conn, err := listener.Accept()
		if err != nil && ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		calls.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			handle(conn)
		})
	}
}

// Exchange sends a request and reads its reply, both as JSON. It hangs up if ctx ends first.
func Exchange(ctx context.Context, conn net.Conn, request, reply any) error {
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := json.NewEncoder(conn).Encode(request); err != nil {
		return err
	}
	return json.NewDecoder(conn).Decode(reply)
}
