package load

import "strconv"

// Topics are the names of those that a Generator sends to. It numbers their queues
// across them: first queue 0 of each, then queue 1, and so on. So a producer that
// goes from queue to queue changes its topic with every request.
type Topics []string

// NameTopics numbers the topics after a stem, unless there is only one.
func NameTopics(stem string, count int) Topics {
	if count == 1 {
		return Topics{stem}
	}
	topics := make(Topics, count)
	for i := range topics {
		topics[i] = stem + "-" + strconv.Itoa(i)
	}
	return topics
}

// locate returns a queue's topic, and its id within that.
func (t Topics) locate(queue int) (topic string, id int) { return t[queue%len(t)], queue / len(t) }
