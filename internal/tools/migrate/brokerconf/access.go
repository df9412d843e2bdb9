package brokerconf

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// securityKeys must never be skipped for a slip in their spelling.
var securityKeys = []string{"aclEnable", "authenticationEnabled", "authorizationEnabled", "useTLS"}

func translateAccess(conf *confFile, flags *flagValues) {
	home := cmp.Or(conf.path("rocketmqHome"), os.Getenv("ROCKETMQ_HOME"))
	if conf.isOn("aclEnable") && !flags.isGiven("acl") {
		findACL(conf, flags, home)
	}
	for _, key := range []string{"authenticationEnabled", "authorizationEnabled"} {
		if conf.isOn(key) && !flags.isGiven("acl") {
			conf.reject(key, "asks for ACL 2.0, whose users cannot be read: write them into a plain_acl.yml, and give --acl")
		}
	}
	for _, e := range conf.entries {
		if lower := strings.ToLower(e.key); strings.HasPrefix(lower, "tls.") && plainKey.MatchString(e.key) {
			if value := strings.ToLower(conf.raw(e.key)); value != "" && value != "false" && value != "disabled" && !flags.isGiven("tls-cert") {
				conf.reject(e.key, "is not read: TLS is set with --tls-cert and --tls-key")
			}
		}
	}
	if conf.isOn("useTLS") && flags.given["tls"] != "true" && !flags.isGiven("tls-cert") && !flags.isGiven("tls-ca") {
		conf.reject("useTLS", "asks to call name servers and other brokers over TLS, and is not read: give --tls")
	}
	for _, k := range [][2]string{{"tls.server.need.client.auth", "require"}, {"tls.server.authClient", "true"}} {
		if key, asks := k[0], k[1]; strings.HasPrefix(strings.ToLower(conf.word(key)), asks) && flags.isGiven("tls-cert") && !flags.isGiven("tls-client-auth") {
			conf.reject(key, "asks for clients' certificates, and is not read: give --tls-client-auth")
		}
	}
}

// findACL looks where RocketMQ does, and then beside the file.
func findACL(conf *confFile, flags *flagValues, home string) {
	folders := []string{filepath.Dir(conf.name)}
	if home != "" {
		folders = []string{filepath.Join(home, "conf"), folders[0]}
	}
	for _, folder := range folders {
		switch files, err := aclFiles(folder); {
		case err != nil:
			conf.reject("aclEnable", "is true, but the search for its file failed: %v", err)
		case len(files) > 1:
			conf.reject("aclEnable", "is true, and the accounts are in several files (%s): put them in one, and give --acl", strings.Join(files, ", "))
		case len(files) == 1:
			flags.set("acl", files[0], "aclEnable")
		default:
			continue
		}
		return
	}
	conf.reject("aclEnable", "is true, but there is no plain_acl.yml in %s: put it there, or give --acl", strings.Join(folders, " or "))
}

// aclFiles lists plain_acl.yml and the YAML files under acl.
func aclFiles(folder string) (files []string, err error) {
	for _, root := range []string{"plain_acl.yml", "acl"} {
		err = cmp.Or(err, fs.WalkDir(os.DirFS(folder), root, func(path string, _ fs.DirEntry, err error) error {
			if extension := filepath.Ext(path); err == nil && (extension == ".yml" || extension == ".yaml") {
				files = append(files, filepath.Join(folder, path))
			} else if os.IsNotExist(err) {
				return nil
			}
			return err
		}))
	}
	return files, err
}
