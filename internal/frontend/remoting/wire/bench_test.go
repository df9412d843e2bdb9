package wire

import "testing"

const javaSendHeader = `{"code":310,"extFields":{"a":"order-service","b":"orders","c":"TBW102","d":"4","e":"3","f":"0",` +
	`"g":"1766670000000","h":"0","i":"UNIQ_KEY\u00017F00000100002A9F0000000000000001\u0002WAIT\u0001true\u0002TAGS\u0001TagA\u0002",` +
	`"j":"0","k":"false","m":"false","n":"broker-a"},"flag":0,"language":"JAVA","opaque":1234567,"serializeTypeCurrentRPC":"JSON","version":479}`

func jsonFrame(header, body string) []byte {
	frame := be.AppendUint32(be.AppendUint32(nil, uint32(4+len(header)+len(body))), uint32(len(header)))
	return append(append(frame, header...), body...)
}

func BenchmarkDecodeSend(b *testing.B) {
	original := jsonFrame(javaSendHeader, "body")
	frame := make([]byte, len(original))
	var c Command
	for b.Loop() {
		copy(frame, original)
		if err := Decode(frame, &c); err != nil {
			b.Fatal(err)
		}
	}
}
