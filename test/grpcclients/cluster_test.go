//go:build system && !race

package grpcclients

func twoMasters(a *app) {
	a.create(normal, 1)
	want := numbered("m", 8)
	a.producer().sendAll(want...)
	for _, master := range a.servers.masters {
		a.stored(master, a.Topic)
	}
	simple := a.simpleConsumer()
	a.Group += "-push"
	a.createGroup(false)
	pushed := a.pushConsumer(succeed)
	simple.expect(want...)
	pushed.expect(want...)
}
