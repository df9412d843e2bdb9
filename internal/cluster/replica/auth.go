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
	// maxProofSize bounds a message from a caller that is not authenticated yet.
	maxProofSize = 4 << 10
	// authTimeout bounds the TLS handshake and the proofs together.
	authTimeout = 2 * time.Second
)

var (
	errAnonymous = errors.New("the port for replicas needs the --access-key of an admin")
	errNoAdmin   = errors.New("the access key is not that of an admin without topicPerms and groupPerms, or its secret key is wrong")
	errRevoked   = errors.New("its access key has lost its rights, or has a new secret key")
	errImpostor  = errors.New("it cannot prove that it knows this node's secret key")
)

// A proof is a step of the exchange before the hello. The caller names its user,
// each side gives a nonce, and each shows that it knows the user's secret: the
// caller first, so that an unknown caller gets nothing to guess the secret from.
type proof struct {
	User  string `json:",omitempty"`
	Nonce string `json:",omitempty"`
	MAC   []byte `json:",omitempty"`
	// Error ends the exchange.
	Error string `json:"Refusal,omitempty"`
}

// An Authenticator checks the other node at either end of a connection. The zero value accepts anybody.
type Authenticator struct {
	// Identity is the node's own.
	Identity *identity.Identity
	// Secure, if set, runs the TLS handshake of a connection that was accepted.
	Secure func(net.Conn) (net.Conn, error)
	// AdminSecret, if set, makes both ends prove themselves. It returns nil for a user who may not be a replica.
	AdminSecret func(user string) []byte
	// Rejected, if set, is told why a caller was rejected.
	Rejected func(caller net.Addr, why error)
}

// Dial is a Member's Dial on a real network.
func (a *Authenticator) Dial(ctx context.Context, address string) (net.Conn, error) {
	socket, err := a.Identity.Dial(ctx, address)
	credentials := a.Identity.Credentials()
	if err != nil || credentials.User == "" {
		return socket, err
	}
	c := newConn(socket) // its reader cannot read ahead, since the other node then waits for the hello
	c.limit = maxProofSize
	stop := context.AfterFunc(ctx, c.close)
	err = a.prove(c, credentials)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		c.close()
		return nil, fmt.Errorf("the node at %s: %w", address, err)
	}
	return socket, nil
}

func (a *Authenticator) prove(c *conn, credentials identity.Credentials) error {
	opening := proof{User: credentials.User, Nonce: rand.Text()}
	challenge, err := exchange(c, opening)
	if err != nil {
		return err
	}
	callerMAC, listenerMAC, err := macs(c, credentials.Secret, opening, challenge)
	if err != nil {
		return err
	}
	response, err := exchange(c, proof{MAC: callerMAC})
	if err == nil && a.AdminSecret != nil && !hmac.Equal(response.MAC, listenerMAC) {
		err = errImpostor
	}
	return err
}

func exchange(c *conn, ours proof) (theirs proof, err error) {
	if err = sendJSON(c, kindProof, ours); err == nil {
		theirs, err = receiveJSON[proof](c, kindProof)
	}
	if theirs.Error != "" {
		err = errors.New(theirs.Error)
	}
	return theirs, err
}

// macs are bound to the TLS connection, if there is one, so that nobody between the nodes can pass them on.
func macs(c *conn, secret []byte, opening, challenge proof) (callerMAC, listenerMAC []byte, err error) {
	binding, err := identity.Binding(c.socket)
	of := func(side string) []byte {
		mac := hmac.New(sha256.New, secret)
		mac.Write(fmt.Appendf(nil, "uringmq replica %s %q %q %q %x", side, opening.User, opening.Nonce, challenge.Nonce, binding))
		return mac.Sum(nil)
	}
	return of("caller"), of("answerer"), err
}

// accept returns a connection once its caller is authenticated, and has said hello.
func (a *Authenticator) accept(accepted net.Conn) (c *conn, h hello, err error) {
	timeout := time.AfterFunc(authTimeout, func() { _ = accepted.Close() })
	defer timeout.Stop()
	socket := accepted
	if a.Secure != nil {
		if socket, err = a.Secure(accepted); err != nil {
			return nil, h, err
		}
	}
	c = newConn(socket)
	switch first, err := c.reader.Peek(1); {
	case err != nil:
		return nil, h, err
	case kind(first[0]) == kindProof:
		if err := a.verify(c); err != nil {
			return nil, h, err
		}
	case a.AdminSecret != nil:
		c.limit = maxProofSize
		_, _, _ = c.receive() // closing with unread input could discard the response
		return nil, h, a.reject(c, errAnonymous)
	}
	timeout.Stop() // a hello can be long
	h, err = receiveJSON[hello](c, kindHello)
	return c, h, err
}

// verify is the other side of prove. A node without an ACL rejects nobody, but
// proves itself to a caller with its own secret, so nodes can get their ACL one by one.
func (a *Authenticator) verify(c *conn) error {
	c.limit = maxProofSize
	defer func() { c.limit = maxMessageSize }()
	opening, err := receiveJSON[proof](c, kindProof)
	if err != nil {
		return err
	}
	challenge, secret := proof{Nonce: rand.Text()}, a.Identity.Credentials().Secret
	callerProof, err := exchange(c, challenge)
	if err != nil {
		return err
	}
	if a.AdminSecret != nil {
		secret = a.AdminSecret(opening.User)
	}
	callerMAC, listenerMAC, err := macs(c, secret, opening, challenge)
	switch {
	case err != nil:
		return err
	case hmac.Equal(callerProof.MAC, callerMAC) && len(secret) > 0:
		if a.AdminSecret != nil {
			a.closeWhenRevoked(c, opening.User, secret)
		}
		return sendJSON(c, kindProof, proof{MAC: listenerMAC})
	case a.AdminSecret == nil:
		return sendJSON(c, kindProof, proof{})
	}
	return a.reject(c, errNoAdmin)
}

// closeWhenRevoked checks the caller's rights again at each read. A link that is silent ends anyway.
func (a *Authenticator) closeWhenRevoked(c *conn, user string, secret []byte) {
	inner := c.reader
	c.reader = bufio.NewReader(readFunc(func(b []byte) (int, error) {
		if !hmac.Equal(a.AdminSecret(user), secret) {
			return 0, errRevoked
		}
		return inner.Read(b)
	}))
}

func (a *Authenticator) reject(c *conn, why error) error {
	if a.Rejected != nil {
		a.Rejected(c.socket.RemoteAddr(), why)
	}
	_ = sendJSON(c, kindProof, proof{Error: why.Error()}) // the caller will try again
	return why
}

// rejectionIn is the error for a message that came in the place of another.
func rejectionIn(k kind, payload []byte) error {
	var p proof
	if k == kindProof && json.Unmarshal(payload, &p) == nil && p.Error != "" {
		return errors.New(p.Error)
	}
	return errUnexpected(k)
}
