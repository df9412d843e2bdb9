package api

import (
	"crypto/hmac"
	"crypto/sha1"
)

// The headers by which a call says who makes it.
const (
	HeaderClientID      = "x-mq-client-id"
	HeaderLanguage      = "x-mq-language"
	HeaderVersion       = "x-mq-client-version"
	HeaderDateTime      = "x-mq-date-time"
	HeaderAuthorization = "authorization"
)

// SignatureScheme is the first word of HeaderAuthorization.
const SignatureScheme = "MQv2-HMAC-SHA1"

// Sign returns the signature of a call, which covers only the value of HeaderDateTime.
func Sign(secret []byte, dateTime string) []byte {
	mac := hmac.New(sha1.New, secret)
	mac.Write([]byte(dateTime))
	return mac.Sum(nil)
}
