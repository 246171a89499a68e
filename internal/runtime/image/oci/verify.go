package oci

import (
	_ "crypto/sha256" // digest finds its algorithms among those that are linked
	_ "crypto/sha512"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
)

// Verified makes reading a blob end in an error unless it has this digest.
func Verified(open Blob, want digest.Digest) Blob {
	return func() (io.ReadCloser, error) {
		if err := want.Validate(); err != nil {
			return nil, fmt.Errorf("digest %q: %w", want, err)
		}
		r, err := open()
		if err != nil {
			return nil, err
		}
		return &verifier{ReadCloser: r, want: want, sum: want.Algorithm().Digester()}, nil
	}
}

type verifier struct {
	io.ReadCloser
	want digest.Digest
	sum  digest.Digester
}

func (v *verifier) Read(p []byte) (int, error) {
	n, err := v.ReadCloser.Read(p)
	v.sum.Hash().Write(p[:n])
	if err == io.EOF && v.sum.Digest() != v.want {
		return n, fmt.Errorf("it is corrupt: its digest is %s and should be %s", v.sum.Digest(), v.want)
	}
	return n, err
}
