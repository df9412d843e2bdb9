package namesrv

import "fmt"

// settings are in the form of RocketMQ's namesrv.conf. Routes carry no layout of an order topic, and no slave acts as a master.
func (s *session) settings() []byte {
	return fmt.Appendf(nil, "listenPort=%d\norderMessageEnable=false\nsupportActingMaster=false\nenableControllerInNamesrv=false\n"+
		"enableAllTopicList=true\nenableTopicList=true\nclusterTest=false\n", s.conn.Local.Port())
}
