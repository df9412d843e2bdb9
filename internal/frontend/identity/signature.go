package identity

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"hash"
	"slices"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// The fields by which a request proves its sender.
const (
	FieldAccessKey = "AccessKey"
	FieldSignature = "Signature"
)

// A Signer makes RocketMQ's signatures under one secret, without allocating. It is for one goroutine.
type Signer struct {
	mac  hash.Hash
	sum  [sha1.Size]byte
	text []byte
}

// NewSigner returns a Signer for a secret.
func NewSigner(secret []byte) *Signer { return &Signer{mac: hmac.New(sha1.New, secret)} }

// SortFields puts fields in the order in which they are signed.
func SortFields(fields []wire.Field) {
	slices.SortFunc(fields, func(a, b wire.Field) int { return bytes.Compare(a.Name, b.Name) })
}

// Sign covers the values of sorted fields, but for the signature's own, and then the body. Its result lasts until the next call.
func (s *Signer) Sign(sorted []wire.Field, body []byte) []byte {
	s.mac.Reset()
	for i := range sorted {
		if string(sorted[i].Name) != FieldSignature {
			s.mac.Write(sorted[i].Value)
		}
	}
	s.mac.Write(body)
	s.text = base64.StdEncoding.AppendEncode(s.text[:0], s.mac.Sum(s.sum[:0]))
	return s.text
}
