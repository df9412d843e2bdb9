package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/uringmq/uringmq/internal/frontend/identity"
)

// maxNamesrvs bounds a list of name servers.
const maxNamesrvs = 32

// ParseNamesrvs reads host:port addresses with semicolons, commas or spaces between them.
func ParseNamesrvs(list string) (addresses []string, err error) {
	for address := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ';' || r == ',' || unicode.IsSpace(r) }) {
		host, port, err := net.SplitHostPort(address)
		if number, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || number == 0 || host == "" {
			return nil, fmt.Errorf("the name server's address %q is not host:port", address)
		}
		if !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
		if len(addresses) > maxNamesrvs {
			return nil, fmt.Errorf("the list has more than the limit of %d name servers", maxNamesrvs)
		}
	}
	if addresses == nil {
		return nil, errors.New("the list of name servers is empty")
	}
	return addresses, nil
}

// DialNamesrv connects to the first name server of a list that takes the
// connection. Its error tells a newcomer what to do.
func DialNamesrv(ctx context.Context, id *identity.Identity, list string) (conn *Conn, err error) {
	addresses, err := ParseNamesrvs(list)
	if err != nil {
		return nil, err
	}
	for _, address := range addresses {
		if conn, err = DialAs(ctx, id, address); err == nil {
			return conn, nil
		}
	}
	if errors.Is(err, identity.ErrHandshake) {
		return nil, err
	}
	return nil, fmt.Errorf("no name server answers at %s; is `uringmq serve` running? (%w)", list, err)
}
