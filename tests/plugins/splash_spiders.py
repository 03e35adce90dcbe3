from scrapy_splash import SplashRequest

from tests.project.spiders import Links


class Splashing(Links):
    name = "splashing"

    async def start(self):
        yield SplashRequest(self.url("/"))

    def follow(self, response, href):
        return SplashRequest(response.urljoin(href))
