package placement

import (
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// MaxScore is the most that one plugin gives a node, before its weight.
const MaxScore = 100

// Plugin is one of upstream's default scoring plugins.
type Plugin int

// The plugins, under upstream's names.
const (
	TaintToleration Plugin = iota
	NodeAffinity
	NodeResourcesFit
	PodTopologySpread
	InterPodAffinity
	NodeResourcesBalancedAllocation
	ImageLocality
	plugins
)

var pluginTable = [plugins]struct {
	name   string
	weight int64
}{
	TaintToleration:                 {"TaintToleration", 3},
	NodeAffinity:                    {"NodeAffinity", 2},
	NodeResourcesFit:                {"NodeResourcesFit", 1},
	PodTopologySpread:               {"PodTopologySpread", 2},
	InterPodAffinity:                {"InterPodAffinity", 2},
	NodeResourcesBalancedAllocation: {"NodeResourcesBalancedAllocation", 1},
	ImageLocality:                   {"ImageLocality", 1},
}

func (p Plugin) String() string { return pluginTable[p].name }

// Weight is what the plugin's score is multiplied by.
func (p Plugin) Weight() int64 { return pluginTable[p].weight }

// Scores has each Plugin's score, from 0 to MaxScore. A plugin that has no
// opinion about the pod gives every node 0.
type Scores [plugins]int64

// Total is the weighted sum.
func (s *Scores) Total() (total int64) {
	for plugin, score := range s {
		total += score * pluginTable[plugin].weight
	}
	return total
}

func (a *attempt) score(feasible []*Verdict) {
	a.scoreAlone(feasible)
	a.scoreTaints(feasible)
	a.scoreNodeAffinity(feasible)
	a.scoreSpread(feasible)
	a.scoreAffinity(feasible)
}

// scoreAlone gives the scores that do not depend on which other nodes fit.
func (a *attempt) scoreAlone(feasible []*Verdict) {
	requestsAny := a.pod.requests.cpu > 0 || a.pod.requests.memory > 0
	for _, v := range feasible {
		v.Scores[NodeResourcesFit] = leastAllocated(a.pod, v.node)
		if requestsAny {
			v.Scores[NodeResourcesBalancedAllocation] = balancedAllocation(a.pod, v.node)
		}
	}
	a.scoreImages(feasible)
}

// best is the first by name that no other node beats.
func best(feasible []*Verdict) *Verdict {
	winner, highest := feasible[0], feasible[0].Scores.Total()
	for _, v := range feasible[1:] {
		if total := v.Scores.Total(); beats(total, v.node.usage.pods, highest, winner.node.usage.pods) {
			winner, highest = v, total
		}
	}
	return winner
}

// beats compares two nodes by their totals. Where upstream draws lots, the one with fewer pods wins.
func beats(total, pods, otherTotal, otherPods int64) bool {
	return total > otherTotal || total == otherTotal && pods < otherPods
}

func scoreRange(verdicts []*Verdict, plugin Plugin) (least, most int64) {
	least, most = math.MaxInt64, math.MinInt64
	for _, v := range verdicts {
		least, most = min(least, v.Scores[plugin]), max(most, v.Scores[plugin])
	}
	return least, most
}

// scaleToHighest turns raw scores into shares of the highest.
func scaleToHighest(verdicts []*Verdict, plugin Plugin) {
	if _, most := scoreRange(verdicts, plugin); most > 0 {
		for _, v := range verdicts {
			v.Scores[plugin] = MaxScore * v.Scores[plugin] / most
		}
	}
}

// discouragements counts a node's PreferNoSchedule taints that the pod does not tolerate.
func (a *attempt) discouragements(n *node) (count int64) {
	for i := range n.taints {
		if taint := &n.taints[i]; taint.Effect == corev1.TaintEffectPreferNoSchedule && !a.tolerates(taint) {
			count++
		}
	}
	return count
}

func (a *attempt) scoreTaints(feasible []*Verdict) {
	for _, v := range feasible {
		v.Scores[TaintToleration] = a.discouragements(v.node)
	}
	scaleToHighest(feasible, TaintToleration)
	for _, v := range feasible {
		v.Scores[TaintToleration] = MaxScore - v.Scores[TaintToleration]
	}
}

func (a *attempt) scoreNodeAffinity(feasible []*Verdict) {
	terms := a.pod.preferredNodes()
	if len(terms) == 0 {
		return
	}
	preferred, err := nodeaffinity.NewPreferredSchedulingTerms(terms)
	if err != nil {
		return // like every invalid selector, it selects nothing
	}
	for _, v := range feasible {
		v.Scores[NodeAffinity] = preferred.Score(v.Node)
	}
	scaleToHighest(feasible, NodeAffinity)
}

// Images below smallImage in all earn nothing, and largeImage for each container earns MaxScore.
const (
	smallImage = 23 << 20
	largeImage = 1000 << 20
)

// scoreImages favours nodes that have the pod's images. An image counts in
// proportion to the nodes that have it, so that one node does not draw every pod.
func (a *attempt) scoreImages(feasible []*Verdict) {
	spec, held := &a.pod.Object.Spec, false
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			image := containers[i].Image
			if strings.LastIndex(image, ":") <= strings.LastIndex(image, "/") {
				image += ":latest"
			}
			share := float64(a.snapshot.imageSpread[image]) / float64(len(a.snapshot.ordered))
			if share == 0 {
				continue
			}
			held = true
			for _, v := range feasible {
				v.Scores[ImageLocality] += int64(float64(v.node.images[image]) * share)
			}
		}
	}
	if !held {
		return
	}
	large := largeImage * int64(len(spec.InitContainers)+len(spec.Containers))
	for _, v := range feasible {
		v.Scores[ImageLocality] = MaxScore * (min(max(v.Scores[ImageLocality], smallImage), large) - smallImage) / (large - smallImage)
	}
}
