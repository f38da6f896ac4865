package demo

import (
	"net"
	"net/netip"

	"github.com/miekg/dns"
)

func (c *Cluster) startDNS(addresses []netip.Addr) (address string, err error) {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	if c.fault == dnsDropped {
		addresses = addresses[:len(addresses)-1]
	}
	answer := func(w dns.ResponseWriter, question *dns.Msg) {
		if len(question.Question) == 0 { // the library lets a bare header through
			return
		}
		reply := new(dns.Msg).SetReply(question)
		reply.Authoritative = true
		reply.RecursionAvailable = true
		asked := question.Question[0]
		switch {
		case c.fault == dnsServFail:
			reply.Rcode = dns.RcodeServerFailure
		case dns.CanonicalName(asked.Name) != loginName+".":
			reply.Rcode = dns.RcodeNameError
		case asked.Qtype == dns.TypeA:
			header := dns.RR_Header{Name: asked.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}
			for _, address := range addresses {
				reply.Answer = append(reply.Answer, &dns.A{Hdr: header, A: address.AsSlice()})
			}
		}
		_ = w.WriteMsg(reply) // a lost reply is the probe's to notice
	}
	server := &dns.Server{PacketConn: socket, Handler: dns.HandlerFunc(answer)}
	c.servers = append(c.servers, socket)
	go server.ActivateAndServe() //nolint:errcheck // it ends only when it is closed
	return socket.LocalAddr().String(), nil
}
