package kubeconfig

import (
	"encoding/base64"

	"go.yaml.in/yaml/v3"
)

// Find returns the entry with this name, if the file can be read and has its cluster.
func Find(path, name string) (Entry, bool) {
	config, err := load(path)
	if err != nil || config.Clusters[name] == nil {
		return Entry{}, false
	}
	entry := Entry{Name: name, Server: config.Clusters[name].Server, CA: config.Clusters[name].CertificateAuthorityData}
	if user := config.AuthInfos[name]; user != nil {
		entry.Cert, entry.Key = user.ClientCertificateData, user.ClientKeyData
	}
	return entry, true
}

// Renew replaces the certificate and key of the entry's user, and changes nothing else.
func Renew(path string, entry Entry) error {
	return edit(path, true, func(root *yaml.Node) bool {
		setUser(root, entry)
		return true
	})
}

func setUser(root *yaml.Node, entry Entry) {
	inBase64 := base64.StdEncoding.EncodeToString
	set(item(root, "users", entry.Name), "user", mapping("client-certificate-data", inBase64(entry.Cert), "client-key-data", inBase64(entry.Key)))
}
