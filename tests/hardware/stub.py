"""IBM's service in memory. The runtime's own service, batch, Sampler and jobs run on top of it.

Only the HTTP client is replaced, by one with the same calls and answers, so no socket is opened.
"""

TOKEN, INSTANCE = "made-up-token-123", "made-up-instance"
CRN = "crn:v1:bluemix:public:quantum-computing:us-east:a/0000:1111::"
