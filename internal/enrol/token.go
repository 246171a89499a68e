package enrol

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"strings"
)

const idLength, secretLength, pinLength = 6, 26, 2 * sha256.Size

// Token lets machines join one cluster. It is written ID.SECRET.PIN.
type Token struct {
	// ID is public, and names the token in lists.
	ID, Secret string
	// Pin is the digest of the key of the cluster's authority.
	Pin string
}

func newToken(authority *x509.Certificate) Token {
	return Token{ID: strings.ToLower(rand.Text()[:idLength]), Secret: strings.ToLower(rand.Text()[:secretLength]), Pin: pin(authority)}
}

func (t Token) String() string { return t.ID + "." + t.Secret + "." + t.Pin }

// ParseToken reads a token as it is pasted or saved in a file. Its error never repeats the text, which is secret.
func ParseToken(text string) (Token, error) {
	parts := strings.Split(strings.ToLower(strings.Trim(text, " \t\r\n\"'\ufeff")), ".")
	if len(parts) != 3 || !spelled(parts[0], idLength) || !spelled(parts[1], secretLength) || !spelled(parts[2], pinLength) {
		return Token{}, errors.New("the token is malformed or cut short: it has three parts, ID.SECRET.PIN, of 6, 26 and 64 letters and digits; " +
			"make one on a server with: coracle token create")
	}
	return Token{ID: parts[0], Secret: parts[1], Pin: parts[2]}, nil
}

func spelled(text string, length int) bool {
	return len(text) == length && strings.Trim(text, "abcdefghijklmnopqrstuvwxyz0123456789") == ""
}

func pin(authority *x509.Certificate) string {
	return Digest(string(authority.RawSubjectPublicKeyInfo))
}

// Digest is what the cluster stores of a secret. The secrets are random, so it needs no salt.
func Digest(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}
