package auth

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// minSecretSize is in bytes. Whoever has seen one signed request can try secrets offline.
const minSecretSize = 8

// wellKnownSecrets are the samples of RocketMQ's manual and of ours, and what people type first.
var wellKnownSecrets = []string{"12345678", "123456789", "1234567890", "87654321", "password", "rocketmq", "a long random secret"}

// checkSecret refuses a secret that a stranger would guess.
func (p *Principal) checkSecret() error {
	var fault string
	switch secret := string(p.secret); {
	case len(secret) < minSecretSize:
		fault = fmt.Sprintf("has fewer than %d bytes", minSecretSize)
	case slices.Contains(wellKnownSecrets, strings.ToLower(secret)):
		fault = "is a published sample or a common password"
	case strings.EqualFold(secret, p.name):
		fault = "is its accessKey, which every request shows"
	case bytes.Count(p.secret, p.secret[:1]) == len(secret):
		fault = "is one character repeated"
	default:
		return nil
	}
	return fmt.Errorf("the secretKey of account %.100q %s: make one with `openssl rand -hex 16`", p.name, fault)
}
