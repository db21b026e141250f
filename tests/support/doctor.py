from boardkit.client.base import connection_of
from boardkit.sync import doctor


def examine(client, *, write=False):
    connection = connection_of(client)
    return connection.run(doctor.examine(connection.session, write))
