package identity

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"encoding/hex"
	"io"
	"net"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

// securePair returns a client's end of a TLS connection, and the server's.
func securePair(t *testing.T) (client *tls.Conn, server net.Conn, keyLog *bytes.Buffer) {
	source := httptest.NewTLSServer(nil) // for its certificate
	source.Close()
	id := new(Identity)
	id.current.Store(&material{certificate: source.TLS.Certificates[0]})
	near, far := net.Pipe()
	t.Cleanup(func() { _, _ = near.Close(), far.Close() })
	keyLog = new(bytes.Buffer)
	client = tls.Client(near, &tls.Config{InsecureSkipVerify: true, KeyLogWriter: keyLog})
	done := make(chan error)
	go func() { done <- client.HandshakeContext(t.Context()) }()
	server, err := handshake(far, id.serverConfig(tls.NoClientCert))
	if clientErr := <-done; err != nil || clientErr != nil {
		t.Fatal(err, clientErr)
	}
	return client, server, keyLog
}

func TestDataOfAnySizePassesTheLimit(t *testing.T) {
	client, server, _ := securePair(t)
	sent := bytes.Repeat([]byte("0123456789"), 100_000)
	go func() { _, _ = client.Write(sent) }() // the read fails too
	got := make([]byte, len(sent))
	if _, err := io.ReadFull(server, got); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("the data has changed: %v", err)
	}
}

// sealHandshakeRecords makes a client's first records after the handshake, as RFC 8446 has them in sections 5.2 and 7.3.
func sealHandshakeRecords(t *testing.T, keyLog string, message []byte) (records []byte) {
	_, line, _ := strings.Cut(keyLog, "CLIENT_TRAFFIC_SECRET_0")
	secret, _ := hex.DecodeString(strings.Fields(line)[1])
	expand := func(label string, size int) []byte {
		label = "tls13 " + label
		key, _ := hkdf.Expand(sha256.New, secret, string([]byte{0, byte(size), byte(len(label))})+label+"\x00", size)
		return key
	}
	block, err := aes.NewCipher(expand("key", 16))
	if err != nil {
		t.Fatal(err)
	}
	gcm, _ := cipher.NewGCM(block)
	const typeHandshake, typeData = 22, 23
	for i, part := range slices.Collect(slices.Chunk(message, 16<<10)) {
		nonce := expand("iv", 12)
		nonce[11] ^= byte(i)
		header := binary.BigEndian.AppendUint16([]byte{typeData, 3, 3}, uint16(len(part)+1+gcm.Overhead()))
		records = gcm.Seal(append(records, header...), nonce, append(part, typeHandshake), header)
	}
	return records
}

func TestAHandshakeMessageAfterTheHandshakeHasALimit(t *testing.T) {
	client, server, keyLog := securePair(t)
	if client.ConnectionState().CipherSuite != tls.TLS_AES_128_GCM_SHA256 {
		t.Skip("this processor prefers another cipher")
	}
	// The first of these announces a Certificate message of 250,000 bytes.
	records := sealHandshakeRecords(t, keyLog.String(), append([]byte{11, 0x03, 0xd0, 0x90}, make([]byte, 100_000)...))
	go func() {
		_, _ = client.NetConn().Write(records) // the server stops reading
		_ = client.NetConn().Close()
	}()
	if _, err := server.Read(make([]byte, 1)); err == nil || !strings.Contains(err.Error(), "which is the limit") {
		t.Errorf("got %v", err)
	}
}
