package main

import (
	"strconv"

	"github.com/spf13/pflag"

	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/node"
)

// No flag takes a secret: a command line shows in ps, in a shell's history and in errors.

func addSecurityFlags(flags *pflag.FlagSet, config *node.Config) {
	addListenerFlags(flags, &config.Security)
	addCallerFlags(flags, &config.Identity)
	addEtcdTLSFlags(flags, &config.EtcdIdentity)
}

// addListenerFlags adds the flags of a command that listens.
func addListenerFlags(flags *pflag.FlagSet, s *node.Security) {
	flags.StringVar(&s.ACL, "acl", "", "admit only the users of this plain_acl.yml, within their rights; SIGHUP reloads it")
	addCertificateFlags(flags, &s.Identity, "serve TLS with the certificate in this PEM file; SIGHUP reloads it")
	flags.Var(choiceFlag("mode", identity.Modes)(&s.TLSMode), "tls-mode", "enforcing, or permissive to take plain connections too (default enforcing)")
	flags.BoolVar(&s.TLSClientAuth, "tls-client-auth", false, "require of TLS clients a certificate that --tls-ca has signed")
	flags.BoolVar(&s.AllowAnonymous, "allow-anonymous", false, "listen beyond loopback without --acl or --tls-client-auth, open to anybody who can connect")
}

// addClientFlags adds the flags of a command that only makes requests.
func addClientFlags(flags *pflag.FlagSet, source *identity.Source) {
	addCallerFlags(flags, source)
	addCertificateFlags(flags, source, "show the certificate in this PEM file to a server that asks for one")
}

func addCertificateFlags(flags *pflag.FlagSet, source *identity.Source, certUsage string) {
	flags.StringVar(&source.Cert, "tls-cert", "", certUsage)
	flags.StringVar(&source.Key, "tls-key", "", "the PEM file of that certificate's key")
	flags.StringVar(&source.CA, "tls-ca", "", "trust the authorities in this PEM file (default the system's)")
}

func addCallerFlags(flags *pflag.FlagSet, source *identity.Source) {
	flags.StringVar(&source.User, "access-key", "", "sign requests as this user")
	flags.StringVar(&source.SecretFile, "secret-key-file", "", "the file of that user's secret key (default the variable "+identity.SecretVariable+")")
	flags.VarPF(parsedFlag[*bool]{&source.TLS, "bool", func(text string) (*bool, error) {
		on, err := strconv.ParseBool(text)
		return &on, err
	}, func(on *bool) string { return strconv.FormatBool(on != nil && *on) }},
		"tls", "", "call servers over TLS; --tls-cert, --tls-ca and --tls-server-name turn it on, unless --tls=false").NoOptDefVal = "true"
	flags.StringVar(&source.ServerName, "tls-server-name", "", "the name that servers' certificates must have (default the address that is called)")
}

func addEtcdTLSFlags(flags *pflag.FlagSet, source *identity.Source) {
	flags.StringVar(&source.CA, "etcd-ca", "", "at an https:// etcd, trust the authorities in this PEM file (default the system's)")
	flags.StringVar(&source.Cert, "etcd-cert", "", "show etcd the certificate in this PEM file")
	flags.StringVar(&source.Key, "etcd-key", "", "the PEM file of that certificate's key")
}
