package replica

import (
	"bufio"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/identity"
)

const (
	// maxProofSize bounds a message from somebody who has yet to prove anything.
	maxProofSize = 4 << 10
	// admissionTimeout bounds the TLS handshake and the proofs together.
	admissionTimeout = 2 * time.Second
)

var (
	errAnonymous = errors.New("the port for replicas needs the --access-key of an admin")
	errNoAdmin   = errors.New("the access key is not that of an admin without topicPerms and groupPerms, or its secret key is wrong")
	errRevoked   = errors.New("its access key has lost its rights, or has a new secret key")
	errImpostor  = errors.New("it cannot prove that it knows this node's secret key")
)

// A proof is a step of the exchange before the hello. The caller names its user,
// each side gives a nonce, and each shows that it knows the user's secret: the
// caller first, so that a stranger gets nothing to guess the secret from.
type proof struct {
	User  string `json:",omitempty"`
	Nonce string `json:",omitempty"`
	MAC   []byte `json:",omitempty"`
	// Refusal ends the exchange.
	Refusal string `json:",omitempty"`
}

// A Door decides whom a node believes, at either end of a link. The zero value believes anybody.
type Door struct {
	// Identity is the node's own.
	Identity *identity.Identity
	// Secure, if set, runs the TLS handshake of a connection that was accepted.
	Secure func(net.Conn) (net.Conn, error)
	// AdminSecret, if set, makes both ends prove themselves. It returns nil for a user who may not be a replica.
	AdminSecret func(user string) []byte
	// Refused, if set, hears why a caller's proof was not taken.
	Refused func(caller net.Addr, why error)
}

// Dial is a Member's Dial on a real network.
func (d *Door) Dial(ctx context.Context, address string) (net.Conn, error) {
	socket, err := d.Identity.Dial(ctx, address)
	credentials := d.Identity.Credentials()
	if err != nil || credentials.User == "" {
		return socket, err
	}
	c := newConn(socket) // which cannot read ahead, since the other node then waits for the hello
	c.limit = maxProofSize
	stop := context.AfterFunc(ctx, c.close)
	if err = d.prove(c, credentials); !stop() {
		err = ctx.Err()
	}
	if err != nil {
		c.close()
		return nil, fmt.Errorf("the node at %s: %w", address, err)
	}
	return socket, nil
}

func (d *Door) prove(c *conn, credentials identity.Credentials) error {
	opening := proof{User: credentials.User, Nonce: rand.Text()}
	challenge, err := exchange(c, opening)
	if err != nil {
		return err
	}
	callers, answerers, err := macs(c, credentials.Secret, opening, challenge)
	if err != nil {
		return err
	}
	answer, err := exchange(c, proof{MAC: callers})
	if err == nil && d.AdminSecret != nil && !hmac.Equal(answer.MAC, answerers) {
		err = errImpostor
	}
	return err
}

func exchange(c *conn, ours proof) (theirs proof, err error) {
	if err = sendJSON(c, kindProof, ours); err == nil {
		theirs, err = receiveJSON[proof](c, kindProof)
	}
	if theirs.Refusal != "" {
		err = errors.New(theirs.Refusal)
	}
	return theirs, err
}

// macs are bound to the TLS connection, if there is one, so that nobody between the nodes can pass them on.
func macs(c *conn, secret []byte, opening, challenge proof) (callers, answerers []byte, err error) {
	binding, err := identity.Binding(c.socket)
	of := func(side string) []byte {
		mac := hmac.New(sha256.New, secret)
		mac.Write(fmt.Appendf(nil, "uringmq replica %s %q %q %q %x", side, opening.User, opening.Nonce, challenge.Nonce, binding))
		return mac.Sum(nil)
	}
	return of("caller"), of("answerer"), err
}

// admit returns an accepted connection once its caller has passed, and has said hello.
func (d *Door) admit(accepted net.Conn) (c *conn, h hello, err error) {
	timeout := time.AfterFunc(admissionTimeout, func() { _ = accepted.Close() })
	defer timeout.Stop()
	socket := accepted
	if d.Secure != nil {
		if socket, err = d.Secure(accepted); err != nil {
			return nil, h, err
		}
	}
	c = newConn(socket)
	switch first, err := c.reader.Peek(1); {
	case err != nil:
		return nil, h, err
	case kind(first[0]) == kindProof:
		if err := d.examine(c); err != nil {
			return nil, h, err
		}
	case d.AdminSecret != nil:
		c.limit = maxProofSize
		_, _, _ = c.receive() // closing with unread input could destroy the answer
		return nil, h, d.refuse(c, errAnonymous)
	}
	timeout.Stop() // a hello can be long
	h, err = receiveJSON[hello](c, kindHello)
	return c, h, err
}

// examine is the other side of prove. A node without an ACL refuses nobody, but
// proves itself to a caller with its own secret, so nodes can get their ACL one by one.
func (d *Door) examine(c *conn) error {
	c.limit = maxProofSize
	defer func() { c.limit = maxMessageSize }()
	opening, err := receiveJSON[proof](c, kindProof)
	if err != nil {
		return err
	}
	challenge, secret := proof{Nonce: rand.Text()}, d.Identity.Credentials().Secret
	claim, err := exchange(c, challenge)
	if err != nil {
		return err
	}
	if d.AdminSecret != nil {
		secret = d.AdminSecret(opening.User)
	}
	callers, answerers, err := macs(c, secret, opening, challenge)
	switch {
	case err != nil:
		return err
	case hmac.Equal(claim.MAC, callers) && len(secret) > 0:
		if d.AdminSecret != nil {
			d.cutWhenRevoked(c, opening.User, secret)
		}
		return sendJSON(c, kindProof, proof{MAC: answerers})
	case d.AdminSecret == nil:
		return sendJSON(c, kindProof, proof{})
	}
	return d.refuse(c, errNoAdmin)
}

// cutWhenRevoked checks the caller's rights again at each read. A link that is silent ends anyway.
func (d *Door) cutWhenRevoked(c *conn, user string, secret []byte) {
	admitted := c.reader
	c.reader = bufio.NewReader(readFunc(func(b []byte) (int, error) {
		if !hmac.Equal(d.AdminSecret(user), secret) {
			return 0, errRevoked
		}
		return admitted.Read(b)
	}))
}

func (d *Door) refuse(c *conn, why error) error {
	if d.Refused != nil {
		d.Refused(c.socket.RemoteAddr(), why)
	}
	_ = sendJSON(c, kindProof, proof{Refusal: why.Error()}) // it will ask again
	return why
}

// refusalIn is the error for a message that came in the place of another.
func refusalIn(k kind, payload []byte) error {
	var p proof
	if k == kindProof && json.Unmarshal(payload, &p) == nil && p.Refusal != "" {
		return errors.New(p.Refusal)
	}
	return errUnexpected(k)
}
