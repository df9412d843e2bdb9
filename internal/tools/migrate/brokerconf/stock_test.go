package brokerconf

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/test/harness"
)

func onHostWith(t *testing.T, addresses string) {
	t.Cleanup(func() { hostAddresses = interfaceAddresses })
	hostAddresses = func() (list []netip.Addr) {
		for address := range strings.FieldsSeq(addresses) {
			list = append(list, netip.MustParseAddr(address))
		}
		return list
	}
}

func TestAMissingAddressIsDetected(t *testing.T) {
	const remote = "namesrv=n:1"
	for _, c := range []struct{ host, file, given, want string }{
		{"10.0.0.2", "", remote, "advertise=10.0.0.2 grpc-listen=0.0.0.0:8081 listen=0.0.0.0:10911"},
		{"10.0.0.2 10.0.1.2 fd00::2", "listenPort=7", remote, "advertise=10.0.0.2 grpc-listen=0.0.0.0:8081 listen=0.0.0.0:7"},
		{"10.0.0.2 192.0.2.2 192.0.2.3", "", remote, "advertise=192.0.2.3 grpc-listen=0.0.0.0:8081 listen=0.0.0.0:10911"},
		{"fd00::2", "", remote, "advertise=fd00::2 grpc-listen=[::]:8081 listen=[::]:10911"},
		{"10.0.0.2", "bindAddress=0.0.0.0", "namesrv=localhost:1", "advertise=10.0.0.2 grpc-listen=0.0.0.0:8081 listen=0.0.0.0:10911"},
		{"10.0.0.2", "", remote + " listen=:7", "advertise=10.0.0.2 grpc-listen=:8081"},
		{"10.0.0.2", "", remote + " advertise=mq:7", "grpc-listen=0.0.0.0:8081 listen=0.0.0.0:10911"},
		{"10.0.0.2", "bindAddress=10.0.5.5", remote, "grpc-listen=10.0.5.5:8081 listen=10.0.5.5:10911"},
		{"10.0.0.2", "", remote + " listen=127.0.0.1:7", ""},
		{"10.0.0.2", "", "namesrv=localhost:1", ""},
		{"10.0.0.2", "brokerIP1=fd00::9 bindAddress=0.0.0.0", remote, "advertise=fd00::9 grpc-listen=[::]:8081 listen=[::]:10911"},

		{"10.0.0.2", "brokerId=0", remote, "advertise=10.0.0.2 grpc-listen=0.0.0.0:8081 listen=0.0.0.0:10911 replica-listen=0.0.0.0:10912 role=async-master"},
		{"10.0.0.2", "brokerId=0 brokerIP1=192.0.2.9", remote,
			"advertise=192.0.2.9 grpc-listen=0.0.0.0:8081 listen=0.0.0.0:10911 replica-advertise=10.0.0.2:10912 replica-listen=0.0.0.0:10912 role=async-master"},
		{"10.0.0.2", "brokerId=0 brokerIP1=192.0.2.9", remote + " etcd=e:1", "advertise=192.0.2.9 grpc-listen=0.0.0.0:8081 listen=0.0.0.0:10911 replica-listen=0.0.0.0:10912"},
		{"", "brokerId=0 bindAddress=0.0.0.0", "",
			"grpc-listen=0.0.0.0:8081 listen=0.0.0.0:10911 namesrv-listen=0.0.0.0:9876 replica-advertise=127.0.0.1:10912 replica-listen=0.0.0.0:10912 role=async-master"},
	} {
		onHostWith(t, c.host)
		if file, err := translate(t, lines(c.file), c.given); err != nil {
			t.Errorf("%+v: %v", c, err)
		} else if got := flagsOf(file); got != c.want {
			t.Errorf("%+v:\n got %s", c, got)
		}
	}
	onHostWith(t, "")
	if _, err := translate(t, "", remote); err == nil || !strings.Contains(err.Error(), "no interface has an address") {
		t.Errorf("a host without an address gave %v", err)
	}
}

func TestRolesMeanWhatTheyDoToRocketMQ(t *testing.T) {
	const master = "replica-listen=127.0.0.1:10912 role=async-master"
	for _, c := range []struct{ file, given, want, warning string }{
		{"brokerRole=ASYNC_MASTER", "", master, ""},
		{"brokerName=b", "", "broker-name=b " + master, ""},
		{"brokerRole=ASYNC_MASTER", "replica-listen=", "", ""},
		{"brokerRole=ASYNC_MASTER brokerId=1", "", master, "brokerId is 1, but this is a master"},
		{"brokerId=0 haMasterAddress=m:9", "", master, "haMasterAddress has no effect"},
		{"brokerRole=SLAVE brokerId=1 slaveReadEnable=false", "", "broker-id=1 role=slave", "slaveReadEnable is false"},
		{"brokerRole=SYNC_MASTER inSyncReplicas=3", "", "min-in-sync=3 replica-listen=127.0.0.1:10912 role=sync-master", ""},
		{"brokerId=0 enableDLegerCommitLog=true dLegerPeers=a;b;c;d;e;", "etcd=e:1", "min-in-sync=3 replica-listen=127.0.0.1:10912", ""},
		{"brokerId=0 inSyncReplicas=2 minInSyncReplicas=1 enableAutoInSyncReplicas=true", "etcd=e:1", "min-in-sync=1 replica-listen=127.0.0.1:10912", ""},
		{"brokerRole=SLAVE brokerId=-1 enableControllerMode=true minInSyncReplicas=3", "etcd=e:1", "min-in-sync=3 replica-listen=127.0.0.1:10912", ""},
	} {
		file, err := translate(t, lines(c.file), c.given)
		harness.Must(t, err)
		got, warnings := flagsOf(file), strings.Join(file.Warnings, "\n")
		if got != c.want || !strings.Contains(warnings, c.warning) || c.warning == "" && warnings != "" {
			t.Errorf("%+v:\n got %s, and the warnings %q", c, got, warnings)
		}
	}
}

func TestFailoverIsRefusedOnceWithTheWayToIt(t *testing.T) {
	for _, key := range failoverKeys {
		_, err := translate(t, lines("brokerRole=SLAVE brokerId=-1 inSyncReplicas=2 "+key+"=true"), "")
		if err == nil || strings.Count(err.Error(), "\n") != 1 || !strings.Contains(err.Error(), key) || !strings.Contains(err.Error(), "--etcd URLS") {
			t.Errorf("%s gave %v", key, err)
		}
	}
}

func TestForcedCleaningLimitsTheLogToItsShareOfTheDisk(t *testing.T) {
	dir := t.TempDir()
	for text, percent := range map[string]int64{
		"cleanFileForciblyEnable=true":   85,
		"diskSpaceCleanForciblyRatio=50": 50,
		"diskSpaceCleanForciblyRatio=99": 85,
		"diskSpaceCleanForciblyRatio=1":  30,
	} {
		file, err := translate(t, text, "dir="+dir+"/not/made/yet")
		harness.Must(t, err)
		want := fmt.Sprint("retention-size=", disk.SpaceOf(dir).Size/100*percent>>20, "MiB")
		if got := flagsOf(file); got != want || len(file.Warnings) != 1 {
			t.Errorf("%s: got %s and %q, want %s", text, got, file.Warnings, want)
		}
	}
}

func TestAKeyThatIsNotMetIsNamed(t *testing.T) {
	const asWrittenBack = "useTLS=false duplicationEnable=false recallMessageEnable=false timerStopDequeue=false " +
		"startAcceptSendRequestTimeStamp=0 socksProxyConfig={} timerWheelEnable=true metricsExporterType=DISABLE metricsPromExporterPort=5557"
	file, err := translate(t, lines(asWrittenBack), "")
	harness.Must(t, err)
	if len(file.Settings)+len(file.Warnings)+len(file.Unknown) > 0 {
		t.Errorf("RocketMQ's defaults gave %+v", file)
	}
	for _, line := range strings.Fields("useTLS=true duplicationEnable=true timerStopDequeue=true " +
		`startAcceptSendRequestTimeStamp=99999999999999 socksProxyConfig={"a":{}}`) {
		key, _, _ := strings.Cut(line, "=")
		if _, err := translate(t, line, ""); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s gave %v", line, err)
		}
	}
	file, err = translate(t, "timerWheelEnable=false", "")
	harness.Must(t, err)
	if !strings.Contains(fmt.Sprint(file.Warnings), "timers are always taken") {
		t.Errorf("got the warnings %q", file.Warnings)
	}
}

func TestFilesThatStartRocketMQStart(t *testing.T) {
	const (
		acting     = "inSyncReplicas=2 enableAutoInSyncReplicas=true enableSlaveActingMaster=true "
		syncMaster = "replica-listen=127.0.0.1:10912 role=sync-master"
	)
	for _, c := range []struct{ file, given, want, warning string }{
		{"storePathRootDir=/s storePathCommitLog=/l", "", "commitlog-dir=/l dir=/s", ""},
		{"storePathRootDir=/s/ storePathCommitLog=/s/commitlog/", "", "dir=/s/", ""},
		{"storePathCommitLog=/l,/m,/n", "", "commitlog-dir=/l", "/m,/n will stay empty"},
		{"storePathRootDir=/s storePathCommitLog=/l", "dir=/d", "", "gives way to --dir"},
		{"readOnlyCommitLogStorePaths=/no/such/folder", "", "", ""},
		{"storePathRootDir=~/s storePathCommitLog=~/s/commitlog", "", "dir=~/s", "part of a folder's name"},
		{"fileReservedTime=0", "", "retention-age=1s", "a full segment goes"},
		{"fileReservedTime=-1", "", "retention-age=0", "for ever"},
		{"fileReservedTime=2147483647", "", "retention-age=876000h", ""},
		{"brokerRole=ASYNC_MASTER inSyncReplicas=2", "", "replica-listen=127.0.0.1:10912 role=async-master", "inSyncReplicas is 2, which has no effect"},
		{acting + "brokerRole=SYNC_MASTER minInSyncReplicas=1", "", "min-in-sync=1 " + syncMaster, "stores messages alone"},
		{acting + "brokerRole=SYNC_MASTER inSyncReplicas=3 minInSyncReplicas=2", "", "min-in-sync=2 " + syncMaster, "met only in part"},
		{acting + "brokerRole=SLAVE brokerId=1", "", "broker-id=1 role=slave", "met only in part"},
		{"brokerRole=SYNC_MASTER inSyncReplicas=2 enableAutoInSyncReplicas=true", "", syncMaster, ""},
		{"namesrv.addr=localhost:2 namesrvAddr=localhost:1", "", "namesrv=localhost:1", "namesrvAddr is on a line with stray characters"},
		{"fetchNamesrvAddrByAddressServer=true namesrvAddr=localhost:1", "", "namesrv=localhost:1", "brokerName is missing"},
		{"metricsExporterType=OTLP_GRPC", "", "", "scrape /metrics"},
	} {
		file, err := translate(t, lines(c.file), c.given)
		harness.Must(t, err)
		got, warnings := flagsOf(file), strings.Join(file.Warnings, "\n")
		if got != c.want || !strings.Contains(warnings, c.warning) || c.warning == "" && warnings != "" {
			t.Errorf("%+v:\n got %s, and the warnings %q", c, got, warnings)
		}
	}
}

func TestAContainersBrokersInheritItsKeys(t *testing.T) {
	a, b := harness.WriteFile(t, "storePathRootDir=/a"), harness.WriteFile(t, lines("listenPort=7 namesrvAddr=localhost:2"))
	container := lines("listenPort=10811 namesrvAddr=localhost:1 brokerConfigPaths=" + a + ":" + b)
	brokers, err := Load(harness.WriteFile(t, container), nil)
	harness.Must(t, err)
	if len(brokers) != 2 || flagsOf(brokers[0]) != "dir=/a namesrv=localhost:1" || flagsOf(brokers[1]) != "listen=127.0.0.1:7 namesrv=localhost:2" {
		t.Errorf("got %+v", brokers)
	}
	if _, err := translate(t, container+"\nuseTLS=true", ""); err == nil {
		t.Error("the container's demand for TLS was dropped")
	}
}
