package container

import (
	"slices"
	"testing"

	"github.com/uringmq/uringmq/internal/node"
)

func TestOnlyTheFirstBrokerTriesASharedHTTPPort(t *testing.T) {
	var brokers []*node.Config
	for _, address := range []string{"127.0.0.1:5557", "127.0.0.1:5557", "127.0.0.1:5558"} {
		brokers = append(brokers, &node.Config{Dir: t.TempDir(), Listen: "127.0.0.1:0", HTTPListen: address, Namesrvs: []string{"127.0.0.1:9876"}})
	}
	if err := Share(brokers); err != nil {
		t.Fatal(err)
	}
	got := []string{brokers[0].HTTPListen, brokers[1].HTTPListen, brokers[2].HTTPListen}
	if want := []string{"127.0.0.1:5557", "127.0.0.1:0", "127.0.0.1:5558"}; !slices.Equal(got, want) {
		t.Errorf("the brokers listen on %v, want %v", got, want)
	}
}
