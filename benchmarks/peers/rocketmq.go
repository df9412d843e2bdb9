package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	rocketmqVersion = "5.3.3"
	rocketmqHeap    = "2g"
	rocketmqName    = "peers-broker"
	// rocketmqIdleLog is the most that cannot be deleted: the file being written.
	rocketmqIdleLog = 1<<30 + 16<<20

	updateBrokerConfig = 25
	getClusterInfo     = 106
	maxResponse        = 1 << 20
)

func installRocketmq(ctx context.Context, in *installer) (string, error) {
	return in.jars(ctx, "org.apache.rocketmq", rocketmqVersion, "rocketmq-broker", "rocketmq-namesrv")
}

// loopbackHA keeps a broker on loopback: its service for replicas listens on every interface, whatever the settings.
const loopbackHA = `public class LoopbackHA extends org.apache.rocketmq.store.ha.DefaultHAService {
	public void start() throws Exception {
		var address = AcceptSocketService.class.getDeclaredField("socketAddressListen");
		address.setAccessible(true);
		int port = defaultMessageStore.getMessageStoreConfig().getHaListenPort();
		address.set(acceptSocketService, new java.net.InetSocketAddress("127.0.0.1", port));
		super.start();
	}
}`

type rocketmq struct {
	target
	address string
}

func startRocketmq(ctx context.Context, s *deployment) (server, error) {
	return startRocketmqMaster(ctx, s)
}

// startRocketmqMaster starts a name server and a broker.
func startRocketmqMaster(ctx context.Context, s *deployment, settings ...string) (rocketmq, error) {
	names, err := startRocketmqNamesrv(ctx, s)
	if err != nil {
		return rocketmq{}, err
	}
	return startRocketmqBroker(ctx, names, settings...)
}

func startRocketmqNamesrv(ctx context.Context, s *deployment) (target, error) {
	port, err := freePorts(1)
	r := rocketmq{target: target{s, loopback(port)}}
	if err = errors.Join(err, s.writeLines("namesrv.properties", "bindAddress=127.0.0.1", "listenPort="+strconv.Itoa(port))); err != nil {
		return r.target, err
	}
	return r.target, r.launch(ctx, "namesrv", "256m", "boot success", "org.apache.rocketmq.namesrv.NamesrvStartup", "-c", "namesrv.properties")
}

func startRocketmqBroker(ctx context.Context, t target, settings ...string) (rocketmq, error) {
	r, err := configureRocketmqBroker(ctx, t, settings...)
	if err != nil {
		return r, err
	}
	return r, r.launch(ctx, "broker", rocketmqHeap, "boot success", "org.apache.rocketmq.broker.BrokerStartup", "-c", "broker.properties")
}

// configureRocketmqBroker writes the file broker.properties.
func configureRocketmqBroker(ctx context.Context, t target, settings ...string) (rocketmq, error) {
	// The broker also listens two ports below its own.
	port, err := freePorts(3)
	haPort, brokerPort := port+1, port+2
	r := rocketmq{t, loopback(brokerPort)}
	everyHour := make([]string, 24)
	for hour := range everyHour {
		everyHour[hour] = strconv.Itoa(hour)
	}
	settings = append(settings,
		"bindAddress=127.0.0.1", "brokerIP1=127.0.0.1", "brokerIP2=127.0.0.1", "brokerName="+rocketmqName,
		"listenPort="+strconv.Itoa(brokerPort), "haListenPort="+strconv.Itoa(haPort), "namesrvAddr="+r.namesrv,
		"storePathRootDir=store", "flushDiskType="+strings.ToUpper(r.flush)+"_FLUSH",
		// By default it refuses the sends that have waited for 200 ms.
		"waitTimeMillsInSendQueue=5000",
		// Files are deleted when reclaim lets them expire, and at no other time.
		"deleteWhen="+strings.Join(everyHour, ";"), "cleanResourceInterval=500", "cleanFileForciblyEnable=false",
	)
	return r, errors.Join(err, r.writeLines("broker.properties", settings...), r.plugInLoopbackHA(ctx))
}

func (r rocketmq) plugInLoopbackHA(ctx context.Context) error {
	err := errors.Join(
		os.MkdirAll(filepath.Join(r.dir, "META-INF/service"), 0o777),
		r.writeLines("META-INF/service/org.apache.rocketmq.store.ha.HAService", "LoopbackHA"),
		r.writeLines("LoopbackHA.java", loopbackHA))
	if err == nil {
		_, err = output(command(ctx, r.dir, "javac", "-proc:none", "-cp", filepath.Join(r.installed, "*"), "LoopbackHA.java"))
	}
	return err
}

// launch returns once the program has printed the words that say that it is ready.
func (r rocketmq) launch(ctx context.Context, name, heap, ready string, mainAndArgs ...string) error {
	options := []string{"-Xms" + heap, "-Xmx" + heap, "-Drocketmq.namesrv.addr=" + r.namesrv}
	for _, opened := range []string{"java.nio", "sun.nio.ch", "jdk.internal.ref"} {
		options = append(options, "--add-opens=java.base/"+opened+"=ALL-UNNAMED")
	}
	cmd := r.java(ctx, options, mainAndArgs...)
	cmd.Env = append(cmd.Env, "ROCKETMQ_HOME="+r.dir)
	p, err := r.start("rocketmq-"+name, cmd)
	if err != nil {
		return err
	}
	return p.awaitLog(ctx, ready)
}

func (r rocketmq) run(ctx context.Context, t trial) (sample, error) {
	// After a long pause, the broker has to register again.
	err := r.broker().await(ctx, func(ctx context.Context) error {
		cluster, err := call(ctx, r.namesrv, getClusterInfo, "")
		if err == nil && !bytes.Contains(cluster, []byte(r.address)) {
			err = errors.New("the broker did not register with its name server")
		}
		return err
	})
	if err != nil {
		return sample{}, err
	}
	return r.target.run(ctx, t)
}

// reclaim lets the log expire between runs, because a restart would lose the compiled code.
// RocketMQ deletes nothing in its first minute, so this may wait for that long.
func (r rocketmq) reclaim(ctx context.Context) error {
	const commitLog = "store/commitlog"
	if r.diskUse(commitLog) <= 2*rocketmqIdleLog {
		return nil
	}
	if _, err := call(ctx, r.address, updateBrokerConfig, "fileReservedTime=0"); err != nil {
		return err
	}
	if err := r.awaitDiskUse(ctx, commitLog, rocketmqIdleLog); err != nil {
		return err
	}
	_, err := call(ctx, r.address, updateBrokerConfig, "fileReservedTime=72")
	return err
}

// call makes one request that has no fields, and returns the response's body. mqadmin would take seconds to start.
func call(ctx context.Context, address string, code int, body string) ([]byte, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	defer func() { _ = socket.Close() }() // the response is in, or the request has failed
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	if err := socket.SetDeadline(time.Now().Add(timeout)); err != nil {
		return nil, err
	}
	header := fmt.Sprintf(`{"code":%d,"language":"GO","version":0,"opaque":1,"flag":0}`, code)
	request := binary.BigEndian.AppendUint32(nil, uint32(4+len(header)+len(body)))
	request = binary.BigEndian.AppendUint32(request, uint32(len(header)))
	if _, err := socket.Write(append(request, header+body...)); err != nil {
		return nil, err
	}
	var sizes struct{ Frame, Header uint32 }
	if err := binary.Read(socket, binary.BigEndian, &sizes); err != nil {
		return nil, err
	}
	if sizes.Frame > maxResponse || uint64(sizes.Header)+4 > uint64(sizes.Frame) {
		return nil, fmt.Errorf("request %d got a malformed response", code)
	}
	frame := make([]byte, sizes.Frame-4)
	if _, err := io.ReadFull(socket, frame); err != nil {
		return nil, err
	}
	var response struct {
		Code   int
		Remark string
	}
	if err := json.Unmarshal(frame[:sizes.Header], &response); err != nil {
		return nil, err
	}
	if response.Code != 0 {
		return nil, fmt.Errorf("request %d was refused with code %d: %s", code, response.Code, response.Remark)
	}
	return frame[sizes.Header:], nil
}
