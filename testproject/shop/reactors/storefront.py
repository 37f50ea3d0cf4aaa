"""Sets up a reseller's storefront: a server to poll for, and a certificate that calls back."""

from datetime import timedelta

from pydantic import BaseModel

from django_reactor import Reactor, Snooze, interrupt, step
from testproject.shop import cloud


class Certificate(BaseModel):
    hostname: str
    serial: str


class ProvisionStorefront(Reactor[str]):
    """Its value is a line for the DNS zone."""

    hostname: str

    class Meta:
        deadline = timedelta(hours=1)

    @step
    def server(self, hostname: str) -> str:
        cloud.create(hostname, key=self.context.step_key)
        return self.context.step_key

    @server.undo
    @server.compensate
    def destroy(self) -> None:
        cloud.destroy(key=self.context.step_key)

    @step(deadline=timedelta(minutes=10))
    def address(self, server: str) -> str | Snooze:
        return cloud.address(key=server) or Snooze(5)

    # The provider often issues it while the server is still booting.
    certificate = interrupt(Certificate, lambda hostname: f"certificate {hostname}", early=True)

    @step
    def record(self, hostname: str, address: str, certificate: Certificate) -> str:
        return f"{hostname}. A {address} ; certificate {certificate.serial}"
