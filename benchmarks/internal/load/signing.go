package load

import (
	"bytes"

	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

const signatureLabel = `"` + identity.FieldSignature + `":"`

// A signing renews the signature of a request that was patched in place.
type signing struct {
	signer *identity.Signer
	// copy is what is decoded, since decoding changes a header.
	copy    []byte
	request wire.Command
}

func newSigning(c identity.Credentials) *signing {
	if c.User == "" {
		return nil
	}
	return &signing{signer: identity.NewSigner(c.Secret)}
}

// renew relies on every signature having the same length, and nothing to escape.
func (s *signing) renew(frame []byte) error {
	s.copy = append(s.copy[:0], frame...)
	if err := wire.Decode(s.copy, &s.request); err != nil {
		return err
	}
	identity.SortFields(s.request.Fields)
	_, signature, _ := bytes.Cut(frame, []byte(signatureLabel))
	copy(signature, s.signer.Sign(s.request.Fields, s.request.Body))
	return nil
}
